"""How much memory a run needs on each device, from the model's shapes alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers.pytorch_utils import Conv1D

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.runtime.devices import pick_device, pick_dtype, uses_vllm

GB = 1e9
_ROW_TOKENS = 400  # of a seat in mid-game
_REPLY_SHARE = 0.4  # of a pack's tokens, which go through the output layer
_FOUR_BIT_BYTES = 0.5625  # with a scale for each block of 64
_CLEARLY = 1.2  # how far an estimate must be over the limit, since it is only an estimate
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Shape:
    """These are the sizes of a model that decide how much memory it takes."""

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
class Load:
    """A load is what a run asks of its devices."""

    shape: Shape
    lora_rank: int
    processes: int
    trains: bool = True

    def estimate(self, runtime: RuntimeSettings) -> dict[str, float]:
        """Returns the bytes needed for each kind of work that this machine does."""
        found = {} if runtime.workers or "://" in runtime.engine else {"play": self._play(runtime)}
        return found | ({"training": self._training(runtime)} if self.trains else {})

    def _weights(self, runtime: RuntimeSettings) -> float:
        shape, size = self.shape, pick_dtype(runtime).itemsize
        return shape.parameters * size - runtime.four_bit * shape.in_matrices * (size - _FOUR_BIT_BYTES)

    def _play(self, runtime: RuntimeSettings) -> float:
        size = pick_dtype(runtime).itemsize
        if uses_vllm(runtime):  # which fits its cache to the room there is
            return self._weights(runtime)
        merged_copy = size == 4 and not runtime.four_bit
        cache = 3 * runtime.parallel_games * _ROW_TOKENS * self.shape.cache_width * size  # two seats and a workspace
        return self._weights(runtime) * (1 + merged_copy) + cache

    def _training(self, runtime: RuntimeSettings) -> float:
        shape, size = self.shape, pick_dtype(runtime).itemsize if self.lora_rank else 4
        trained = self.lora_rank * shape.matrix_sides or shape.parameters
        weights = self._weights(runtime) + 4 * trained if self.lora_rank else 4 * trained
        adam = 0 if runtime.offload else 12 * trained / (self.processes if runtime.deepspeed else 1)
        kept = shape.matrix_sides  # a token's activations are about the inputs and outputs of its matrices
        if runtime.gradient_checkpointing:
            kept = shape.layers * shape.width + kept // shape.layers
        activations = runtime.pack_tokens * (kept * size + _REPLY_SHARE * 12 * shape.vocabulary)
        held = weights / (self.processes if runtime.deepspeed == "zero3" else 1) + adam + activations
        on_one_device = self.processes if pick_device(runtime).type == "cpu" else 1
        return max(weights, held) * on_one_device  # the weights are loaded whole before they are sharded


def capacity(runtime: RuntimeSettings) -> float:
    """Returns the device's memory in bytes, which on a CPU is at most the container's limit."""
    device = pick_device(runtime)
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdecimal() else float("inf"))


def remedy(load: Load, runtime: RuntimeSettings, room: float) -> dict[str, Any] | None:
    """Returns runtime settings that would fit, or None. It tries the cheapest first, and keeps those that help."""
    steps: list[dict[str, Any]] = [{"gradient_checkpointing": True}]
    steps += [{"pack_tokens": 1024}, {"parallel_games": 16}, {"pack_tokens": 512}, {"parallel_games": 4}]
    steps += [{"deepspeed": "zero3"}] if load.processes > 1 and not runtime.four_bit else []
    steps += [{"precision": "bfloat16"}, {"four_bit": True, "deepspeed": None, "offload": False, "engine": "auto"}]

    def excess(changes: dict[str, Any]) -> float:
        return sum(max(0, need - room) for need in load.estimate(runtime.model_copy(update=changes)).values())

    chosen: dict[str, Any] = {}
    for step in steps:
        if excess(chosen | step) < excess(chosen):
            chosen |= step
    return None if excess(chosen) else {key: value for key, value in chosen.items() if value != getattr(runtime, key)}


def advice(load: Load, runtime: RuntimeSettings, room: float) -> str:
    """Says with which flags the load should fit in `room` bytes, or that none will do."""
    changes = remedy(load, runtime, room)
    if changes is None:
        return "No runtime setting makes it fit. Use a smaller model, LoRA, or a larger machine."
    flags = (f"--set runtime.{key}={'null' if value is None else str(value).lower()}" for key, value in changes.items())
    return f"It should fit with: {' '.join(flags)}" if changes else "It should fit."


def check_fit(load: Load, runtime: RuntimeSettings) -> None:
    """Refuses a load that clearly cannot fit, unless `runtime.check_memory` is off."""
    room = capacity(runtime)
    for work, need in load.estimate(runtime).items():
        if runtime.check_memory and need > _CLEARLY * room:
            raise UserError(
                f"For {work}, this run needs about {need / GB:.0f} GB, and {pick_device(runtime)} has {room / GB:.0f}. "
                f"{advice(load, runtime, room)}\nTo try all the same, add --set runtime.check_memory=false."
            )
