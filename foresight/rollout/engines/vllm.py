"""Sampling in vLLM: token ids in and out, and an adapter for each version of the weights."""

import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Sequence
from pathlib import Path

from safetensors.torch import save_file

from foresight.config.settings import RuntimeSettings
from foresight.hardware.machine import Place
from foresight.io import Record, read_json
from foresight.models.loading import Policy
from foresight.models.lora import ADAPTER
from foresight.models.sampling import Request, Sampler
from foresight.models.source import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from foresight.models.weights import Weights
from foresight.rollout.engines.base import Drawn, Engine, OutsideSampler
from foresight.rollout.engines.vllm_hosts import Adapter, Host, host_for
from foresight.seeds import derive_seed

_NUMBERS = itertools.count(1)
# Or the model's own generation config would apply.
_PLAIN = {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0, "ignore_eos": True, "logprobs": 0}


class VllmEngine(Engine):
    """Samples in vLLM, which gets each version of the weights as a new adapter."""

    def __init__(self, policy: Policy, runtime: RuntimeSettings, context: int) -> None:
        self._adapter, self._host = policy.adapter, host_for(*policy.whole_model, runtime, context)
        self._host.users.add(self)
        self._is_served = runtime.samples_elsewhere

    def starts(self) -> bool:
        """Start vLLM, and return whether that worked."""
        return self._host.starts(_rank(self._adapter) if self._adapter else 0)

    def has_rival(self) -> bool:
        """Return whether another base model is in play on this GPU. The two would have to swap at every turn."""
        return self._host.has_rival()

    def sampler(self, weights: Weights, stop_ids: Collection[int], temperature: float) -> Sampler:
        adapter = _export(self._adapter, weights) if self._adapter else None
        sampler = _VllmSampler(self._host, adapter, stop_ids, temperature)
        if adapter:
            weakref.finalize(sampler, _discard, self._host, adapter)
            self._host.add(adapter)
        return sampler

    def is_apart_from(self, trainers: Sequence[Place]) -> bool:
        return self._is_served  # whoever started a server gave it its devices

    def rest(self) -> None:
        self._host.rest()


def _export(original: Path, weights: Weights) -> Adapter:
    """Under a name and path that were never used, since vLLM would take an old name's prefix cache for its own."""
    folder = Path(tempfile.mkdtemp(prefix=f"foresight-{os.getpid()}-"))
    shutil.copyfile(original / ADAPTER_CONFIG, folder / ADAPTER_CONFIG)
    if weights:
        tensors = {name.replace(f".{ADAPTER}.", "."): weight.cpu().contiguous() for name, weight in weights.items()}
        save_file(tensors, folder / ADAPTER_WEIGHTS)
    else:
        shutil.copyfile(original / ADAPTER_WEIGHTS, folder / ADAPTER_WEIGHTS)
    return Adapter(next(_NUMBERS), folder)


def _rank(adapter: Path) -> int:
    config = read_json(adapter / ADAPTER_CONFIG)
    return max([config["r"], *(config.get("rank_pattern") or {}).values()])


def _discard(host: Host, adapter: Adapter) -> None:
    host.retired.append(adapter)  # the garbage collector may call this in the middle of a request
    shutil.rmtree(adapter.folder)


class _VllmSampler(OutsideSampler):
    def __init__(self, host: Host, adapter: Adapter | None, stop_ids: Collection[int], temperature: float) -> None:
        super().__init__(stop_ids, temperature, host.precision)
        self._host, self._adapter, self.slots = host, adapter, host.slots
        host.users.add(self)

    def _draw(self, requests: Sequence[Request]) -> list[Drawn]:
        return self._host.generate([(request.prompt, self._options(request)) for request in requests], self._adapter)

    def _options(self, request: Request) -> Record:
        return _PLAIN | {
            "temperature": self.temperature,
            "max_tokens": request.limit,
            "seed": derive_seed(request.seed, request.drawn),
            "stop_token_ids": sorted(self.stop_ids),
            "allowed_token_ids": request.constraint.allowed if request.constraint else None,
        }
