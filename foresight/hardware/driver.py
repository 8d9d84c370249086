"""What can be told of a machine's GPUs without PyTorch, which takes seconds to load."""

import functools
import os
import shutil
import subprocess

_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvgpu")  # NVIDIA, AMD, WSL and Jetson


@functools.cache
def _nvidia_report() -> str:
    said = subprocess.getoutput("nvidia-smi -L") if shutil.which("nvidia-smi") else ""
    return said if "UUID: GPU" in said or "mismatch" in said else ""


def nvidia_gpus() -> str:
    """Returns what the driver's own tool says of the GPUs, or nothing if this job has none, as on a login node."""
    return "" if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else _nvidia_report()


def may_hide_a_gpu() -> bool:
    """Tells whether there is a device that the driver's tool does not list, so that only PyTorch can tell."""
    return not nvidia_gpus() and any(map(os.path.exists, _DEVICE_FILES))
