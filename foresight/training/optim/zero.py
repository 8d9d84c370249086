"""The optimizer under DeepSpeed. ZeRO-2 shards gradients and Adam's state, and ZeRO-3 the weights too."""

import math
from typing import Any

import torch
from torch import Tensor

from foresight.config.settings import RuntimeSettings
from foresight.io import Record, read_json, shipped
from foresight.models.lora import FusedLora
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import assign, for_first, is_sharded, master_weights, snapshot
from foresight.runtime import STAGE, ranks, require
from foresight.training.optim.optimizers import MuonOptimizer, Optimizer

_MOMENTS = ("exp_avg", "exp_avg_sq")


def make_optimizer(model: Any, rate: float, max_norm: float, runtime: RuntimeSettings, muon: float = 0) -> Optimizer:
    """Returns the optimizer that the settings ask for. `rate` is AdamW's learning rate, and `muon` is Muon's."""
    if muon:
        return MuonOptimizer(model, rate, max_norm, muon)
    if runtime.deepspeed:
        return ZeroOptimizer(model, rate, max_norm, runtime)
    return Optimizer(model, rate, max_norm)


class ZeroOptimizer(Optimizer):
    """The same optimizer, with DeepSpeed holding its shards."""

    def __init__(self, model: Any, learning_rate: float, max_norm: float, runtime: RuntimeSettings) -> None:
        super().__init__(model, learning_rate, max_norm)
        deepspeed = require("deepspeed", "deepspeed")
        self._tools = deepspeed.utils
        # On a CPU it would first spend a minute compiling this, which only its inference engine uses.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        config = read_json(shipped(f"configs/deepspeed/{runtime.deepspeed}.json"))
        config |= {"gradient_clipping": max_norm, "bf16": {"enabled": model.dtype == torch.bfloat16}}
        if runtime.offload:
            parts = ["offload_optimizer", *(["offload_param"] * (runtime.deepspeed == "zero3"))]
            config["zero_optimization"] |= {part: {"device": "cpu"} for part in parts}
        # In bfloat16, DeepSpeed rounds the adapter first, and makes its float32 master from that.
        unrounded = snapshot(model) if model.dtype == torch.bfloat16 else {}
        self._engine, *_ = deepspeed.initialize(model=model, optimizer=self.adam, config=config)
        STAGE.at_end(self._engine.destroy)  # its hooks would keep the model alive
        for name, weight in unrounded.items():
            self._tools.safe_set_full_fp32_param(self.weights[name], weight)
        # A fused layer reads its children's weights without calling them, so they are gathered with it.
        for layer in model.modules():
            if isinstance(layer, FusedLora) and is_sharded(model):
                for weight in layer.parameters():
                    deepspeed.zero.register_external_parameter(layer, weight)

    def backward(self, loss: Tensor, last: bool = False) -> None:
        self._engine.set_gradient_accumulation_boundary(last)
        self._engine.backward(loss * ranks.count(), scale_wrt_gas=False)  # DeepSpeed takes the mean

    def step(self, rate_factor: float = 1.0) -> float:
        self._close_step()
        norm = math.hypot(*(float(self._tools.safe_get_full_grad(w).norm()) for w in self.weights.values()))
        if not math.isfinite(norm):
            for weight in self.weights.values():
                self._tools.safe_set_full_grad(weight, torch.zeros_like(self._tools.safe_get_full_grad(weight)))
        self._set_rate(rate_factor if math.isfinite(norm) else 0.0)
        self._engine.step()
        return norm

    def _close_step(self) -> None:
        """DeepSpeed must be told which backward pass is the last. This one adds nothing."""
        scorer, spans = Scorer(self.model, 1.0, 1), [Span([0, 0], 1, 2)]
        self.backward(0 * scorer.score(spans, next(scorer.packs(spans))).logprobs.sum(), last=True)

    def state_dict(self) -> Record:
        read, steps = self._tools.safe_get_full_optimizer_state, next(iter(self.adam.state.values()))["step"].cpu()
        return {
            "weights": master_weights(self.model),
            "adam": {
                i: {"step": steps.clone()} | for_first((moment, read(weight, moment)) for moment in _MOMENTS)
                for i, weight in enumerate(self.weights.values())
            },
        }

    def load_state_dict(self, state: Record) -> None:
        self.step(0.0)  # Adam has no state to write to before its first step
        for i, (name, weight) in enumerate(self.weights.items()):
            self._tools.safe_set_full_fp32_param(weight, state["weights"][name].to(weight.device))
            for moment in _MOMENTS:
                self._tools.safe_set_full_optimizer_state(weight, state["adam"][i][moment].to(weight.device), moment)
        for moments in self.adam.state.values():
            moments["step"].fill_(state["adam"][0]["step"].item())
        assign(self.model, state["weights"])
