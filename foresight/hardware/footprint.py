"""How much memory a run needs on each device, from the model's shapes alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware import EVALUATION, ONLINE, PLAY, TRAINING
from foresight.hardware.machine import GB, Machine

_FOUR_BIT_BYTES = 0.5625  # with a scale for each block of 64
_LOGIT_BYTES = 16  # in training: the log-probs, the two gradients, and what the entropy takes, all in float32
_OTHER_ACTIVATION_BYTES = 2  # of norms and attention, for each input and output of a matrix that a token keeps
_VLLM_WORKSPACE = 4 * GB  # for its activations, graphs and adapters, and the cache of a few chats
_FILL = 0.8  # of a device's memory, beyond which `auto` recomputes activations
_CLEARLY = 1.2  # how far an estimate must be over the limit, since it is only an estimate


@dataclass(frozen=True)
class Shape:
    """The sizes of a model that decide how much memory it takes."""

    parameters: int
    in_matrices: int  # those of the layers' linear maps
    matrix_sides: int  # their inputs and outputs, added up: an adapter has this many weights for each rank
    layers: int
    width: int
    vocabulary: int
    cache_width: int  # of a token's keys and values, in all layers

    @classmethod
    def of(cls, model: Any) -> "Shape":
        """Measures a model, whose weights need not be loaded."""
        config, head = model.config.get_text_config(), model.get_output_embeddings()
        matrices = [m.weight for m in model.modules() if isinstance(m, torch.nn.Linear | Conv1D) and m is not head]
        heads = getattr(config, "num_attention_heads", 0)
        head_width = getattr(config, "head_dim", None) or config.hidden_size // (heads or 1)
        return cls(
            parameters=model.num_parameters(),
            in_matrices=sum(matrix.numel() for matrix in matrices),
            matrix_sides=sum(sum(matrix.shape) for matrix in matrices),
            layers=config.num_hidden_layers,
            width=config.hidden_size,
            vocabulary=config.vocab_size,
            cache_width=2 * config.num_hidden_layers * getattr(config, "num_key_value_heads", heads) * head_width,
        )


@dataclass(frozen=True)
class Footprint:
    """What a model takes of a machine's memory, whichever games it plays."""

    shape: Shape
    machine: Machine
    lora_rank: int

    @property
    def trained(self) -> int:
        """Returns how many weights are trained."""
        return self.lora_rank * self.shape.matrix_sides or self.shape.parameters

    def longest_kept_pack(self, runtime: RuntimeSettings) -> float:
        """Returns the most tokens whose activations fit without gradient checkpointing, even if all are replies."""
        if runtime.deepspeed == "zero3":  # recomputing gathers weights, so all processes must choose alike
            return 0
        machine, runtime = self.machine, self.machine.settled(runtime)
        room = _FILL * machine.memory / (machine.processes if machine.device == "cpu" else 1)
        return (room - self._in_a_step(runtime)) / self._token_bytes(runtime, recomputed=False, reply_share=1.0)

    def recomputes(self, runtime: RuntimeSettings) -> bool:
        """Tells whether a full pack is trained with gradient checkpointing."""
        if runtime.gradient_checkpointing == "auto":
            return runtime.pack_tokens > self.longest_kept_pack(runtime)
        return runtime.gradient_checkpointing

    def _weights(self, runtime: RuntimeSettings) -> float:
        shape, size = self.shape, _size(runtime)
        return shape.parameters * size - runtime.four_bit * shape.in_matrices * (size - _FOUR_BIT_BYTES)

    def _between_steps(self, runtime: RuntimeSettings) -> float:
        """The trainer holds these bytes all the time: the weights and Adam's state."""
        processes = self.machine.processes
        adam = 0 if runtime.offload else 8 * self.trained / (processes if runtime.deepspeed else 1)
        return self._trainable(runtime) / (processes if runtime.deepspeed == "zero3" else 1) + adam

    def _trainable(self, runtime: RuntimeSettings) -> float:
        return 4 * self.trained + (self._weights(runtime) if self.lora_rank else 0)

    def _in_a_step(self, runtime: RuntimeSettings) -> float:
        """A training step holds these bytes beside its activations."""
        return self._between_steps(runtime) + 4 * self.trained / (self.machine.processes if runtime.deepspeed else 1)

    def _token_bytes(self, runtime: RuntimeSettings, recomputed: bool, reply_share: float) -> float:
        """One token's activations take these bytes in training."""
        shape, size = self.shape, _size(runtime) if self.lora_rank else 4
        kept = shape.matrix_sides * (size + _OTHER_ACTIVATION_BYTES)
        if recomputed:
            kept = shape.layers * shape.width * size + kept // shape.layers
        return kept + reply_share * _LOGIT_BYTES * shape.vocabulary


@dataclass(frozen=True)
class Load(Footprint):
    """What a whole run asks of a machine, with its games."""

    works: Collection[str]
    cached: Callable[[int, int], float]  # the most tokens that are held, from the games at once and the samplers
    reply_share: float  # of a pack's tokens, which go through the output layer

    def estimate(self, runtime: RuntimeSettings) -> dict[str, float]:
        """Returns the bytes that one device needs for each kind of work that this machine does."""
        runtime = self.machine.settled(runtime)
        found = {TRAINING: self._training(runtime)}
        if runtime.samples_elsewhere:
            found[ONLINE] = found[TRAINING]
        else:
            found |= {PLAY: self._play(runtime, 1), EVALUATION: self._play(runtime, 2), ONLINE: self._online(runtime)}
        sharing = self.machine.processes if self.machine.device == "cpu" else 1
        return {work: found[work] * sharing for work in self.works if work in found}

    def vllm_room(self, runtime: RuntimeSettings) -> float:
        """Returns the bytes of the least share that vLLM gets in this run."""
        return runtime.vllm_share(alone=ONLINE not in self.works) * self.machine.memory

    def vllm_shortfall(self, runtime: RuntimeSettings) -> float:
        """Returns by how many bytes `runtime.vllm_memory` is too small for the model, or 0."""
        runtime = self.machine.settled(runtime)
        if not self._has_vllm_share(runtime) or runtime.samples_elsewhere or not set(self.works) - {TRAINING}:
            return 0.0
        return max(0.0, self._weights(runtime) + _VLLM_WORKSPACE - self.vllm_room(runtime))

    def _has_vllm_share(self, runtime: RuntimeSettings) -> bool:
        return runtime.engine == "vllm" and self.machine.device == "cuda"

    def _samples_from_copy(self, runtime: RuntimeSettings) -> bool:
        return (runtime.precision == "float32" or self.machine.device == "cpu") and not runtime.four_bit

    def _sampling(self, runtime: RuntimeSettings, samplers: int) -> float:
        """Our sampler holds these bytes beside the weights: its cache, and one layer's activations for a pack."""
        shape, size = self.shape, _size(runtime)
        cache = self.cached(runtime.parallel_games, samplers) * shape.cache_width
        return (cache + runtime.pack_tokens * shape.matrix_sides / shape.layers) * size

    def _play(self, runtime: RuntimeSettings, checkpoints: int, alone: bool = True) -> float:
        if self._has_vllm_share(runtime):  # it takes all of its share, and serves every adapter from one model
            return runtime.vllm_share(alone) * self.machine.memory
        if runtime.engine == "vllm":
            return self._weights(runtime) + _VLLM_WORKSPACE
        loading = self._samples_from_copy(runtime) * self._weights(runtime)
        return checkpoints * self._weights(runtime) + max(loading, self._sampling(runtime, checkpoints))

    def _training(self, runtime: RuntimeSettings) -> float:
        activations = runtime.pack_tokens * self._token_bytes(runtime, self.recomputes(runtime), self.reply_share)
        # The weights are loaded whole before they are sharded.
        return max(self._trainable(runtime), self._in_a_step(runtime) + activations)

    def _online(self, runtime: RuntimeSettings) -> float:
        if runtime.engine == "vllm" and self.lora_rank:  # on a GPU, it sleeps through the step
            sampling = self._play(runtime, 1, alone=False)
        else:
            copies = self._samples_from_copy(runtime) + (runtime.deepspeed == "zero3")
            sampling = copies * self._weights(runtime) + self._sampling(runtime, 1)
        return max(self._training(runtime), self._between_steps(runtime) + sampling)


def _size(runtime: RuntimeSettings) -> int:
    return getattr(torch, runtime.precision).itemsize


def remedy(load: Load, runtime: RuntimeSettings) -> dict[str, Any] | None:
    """Returns runtime settings that would fit, or None. It tries the cheapest first, and keeps those that help."""
    steps: list[dict[str, Any]] = [{"gradient_checkpointing": True}]
    steps += [{"vllm_memory": share} for share in (0.4, 0.6, 0.3, 0.7, 0.8, 0.9)]
    for tokens, games in ((2048, 32), (1024, 16), (512, 8), (512, 4)):
        steps += [{"pack_tokens": tokens}, {"parallel_games": games}]
    steps += [{"deepspeed": "zero3"}] if load.machine.processes > 1 and not runtime.four_bit else []
    steps += [{"precision": "bfloat16"}]
    # Our own sampler needs more than vLLM until its cache is cut down, so each way of sampling gets all the steps.
    ways: list[dict[str, Any]] = [{}, *([] if runtime.samples_elsewhere else [{"engine": "transformers"}])]
    ways += [{"four_bit": True, "deepspeed": None, "offload": False, "engine": "auto"}]

    def excess(changes: dict[str, Any]) -> float:
        changed = runtime.model_copy(update=changes)
        over = sum(max(0, need - load.machine.memory) for need in load.estimate(changed).values())
        return over + load.vllm_shortfall(changed)

    for chosen in ways:
        for step in steps:
            if excess(chosen | step) < excess(chosen) and not (chosen.get("four_bit") and "deepspeed" in step):
                chosen |= step
        if not excess(chosen):
            return {key: value for key, value in chosen.items() if value != getattr(runtime, key)}
    return None


def advice(load: Load, runtime: RuntimeSettings) -> str:
    """Says with which flags the load should fit, or that none will do."""
    changes = remedy(load, runtime)
    if changes is None:
        return "No runtime setting makes it fit. Use a smaller model, LoRA, or a larger machine."
    flags = (f"--set runtime.{key}={'null' if value is None else str(value).lower()}" for key, value in changes.items())
    return f"It should fit with: {' '.join(flags)}" if changes else "It should fit."


def check_fit(load: Load, runtime: RuntimeSettings) -> None:
    """Refuses a load that clearly cannot fit, unless `runtime.check_memory` is off."""
    room, device = load.machine.memory, load.machine.device
    faults = [
        f"For {work}, this run needs about {need / GB:.0f} GB, and {device} has {room / GB:.0f}."
        for work, need in load.estimate(runtime).items()
        if need > _CLEARLY * room
    ]
    if load.vllm_shortfall(runtime) > _VLLM_WORKSPACE / 2:
        faults.append(f"runtime.vllm_memory gives vLLM {load.vllm_room(runtime) / GB:.0f} GB, too little for MODEL.")
    if faults and runtime.check_memory:
        override = "To try all the same, add --set runtime.check_memory=false."
        raise UserError(f"{faults[0]} {advice(load, runtime)}\n{override}")
