"""What the runtime settings come to on this machine: its device, precision, sampler and cores."""

import importlib.util
import os

import torch

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError


def pick_device(runtime: RuntimeSettings) -> torch.device:
    """Returns the device that this process computes on."""
    if runtime.device in ("auto", "cuda") and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    device = torch.device("cpu" if runtime.device == "auto" else runtime.device)
    if device.type != "cpu" and (device.index or 0) >= getattr(torch, device.type).device_count():
        raise UserError(f"runtime.device is {runtime.device}, but PyTorch sees no such device. Use `auto`.")
    return device


def pick_dtype(runtime: RuntimeSettings) -> torch.dtype:
    """Returns the precision of the model's weights."""
    if runtime.precision != "auto":
        return getattr(torch, runtime.precision)
    native = pick_device(runtime).type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32


def uses_vllm(runtime: RuntimeSettings) -> bool:
    """Tells whether vLLM samples the replies, in this process or as a server."""
    if runtime.engine == "auto":
        return not runtime.four_bit and pick_device(runtime).type == "cuda" and bool(importlib.util.find_spec("vllm"))
    return runtime.engine != "transformers"


def usable_cores() -> int:
    """Counts this job's cores, which on a cluster may be only a few of its machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
