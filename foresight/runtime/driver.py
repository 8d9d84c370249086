"""What can be told of a machine's GPUs without PyTorch, which takes seconds to load."""

import functools
import os
import shutil
import subprocess
import sys

_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvgpu")  # NVIDIA, AMD, WSL and Jetson


@functools.cache
def _nvidia_report() -> str:
    said = subprocess.getoutput("nvidia-smi -L") if shutil.which("nvidia-smi") else ""
    return said if "UUID: GPU" in said or "mismatch" in said else ""


def nvidia_gpus() -> str:
    """Returns what the driver's own tool says of the GPUs, or nothing if this job has none, as on a login node."""
    return "" if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else _nvidia_report()


def expects_gpu() -> bool:
    """Tells whether a run would be sized for a GPU. PyTorch is asked if it is loaded, or if only it can tell."""
    if "torch" not in sys.modules and (nvidia_gpus() or not any(map(os.path.exists, _DEVICE_FILES))):
        return bool(nvidia_gpus())
    from foresight.runtime.devices import has_gpu

    return has_gpu()
