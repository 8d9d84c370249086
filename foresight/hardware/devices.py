"""What the runtime settings come to on this machine: its device, precision, sampler and cores."""

import functools
import importlib.util

import torch

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware.driver import nvidia_gpus


def has_gpu() -> bool:
    """Tells whether PyTorch has a GPU. If there is one that it cannot use, this raises a UserError that says why."""
    if torch.cuda.is_available():
        return True
    if not (complaint := nvidia_gpus()):
        return False
    if torch.version.cuda is None:
        cause = f"PyTorch {torch.__version__} was built without CUDA"
    else:
        try:
            torch.cuda.init()
        except RuntimeError as error:
            complaint = str(error).strip()
        cause = f"PyTorch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use it: {complaint}"
    raise UserError(
        f"This machine has an NVIDIA GPU, but {cause}\n"
        "Install a PyTorch that suits the driver, or update the driver. To use the CPU, add --set runtime.device=cpu."
    )


def pick_device(runtime: RuntimeSettings) -> torch.device:
    """Returns the device that this process computes on."""
    if runtime.device in ("auto", "cuda") and has_gpu():
        return torch.device("cuda", torch.cuda.current_device())
    device = torch.device("cpu" if runtime.device == "auto" else runtime.device)
    if device.type != "cpu" and (device.index or 0) >= getattr(torch, device.type).device_count():
        if device.type == "cuda":
            has_gpu()  # which may know why
        raise UserError(f"runtime.device is {runtime.device}, but PyTorch sees no such device. Use `auto`.")
    return device


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Tells whether the processor multiplies in bfloat16 itself. Where that is emulated, it is far slower."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.backends.mkldnn.is_available()


def pick_dtype(runtime: RuntimeSettings) -> torch.dtype:
    """Returns the precision of the model's weights."""
    if runtime.precision != "auto":
        return getattr(torch, runtime.precision)
    device = pick_device(runtime).type
    on_gpu = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    on_cpu = device == "cpu" and runtime.cpu_bfloat16 and not runtime.four_bit and cpu_has_bfloat16()
    return torch.bfloat16 if on_gpu or on_cpu else torch.float32


def uses_vllm(runtime: RuntimeSettings) -> bool:
    """Tells whether vLLM samples the replies, in this process or as a server."""
    if runtime.engine == "auto":
        return suits_vllm(runtime) and pick_device(runtime).type == "cuda" and bool(importlib.util.find_spec("vllm"))
    return runtime.engine != "transformers"


def suits_vllm(runtime: RuntimeSettings) -> bool:
    """Tells whether vLLM could sample from these weights on a GPU, where its LoRA kernels take only 16 bits."""
    return not runtime.four_bit and pick_dtype(runtime) != torch.float32
