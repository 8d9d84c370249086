"""Runs a command until a deadline, and watches its memory from outside, where its children's shows too."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_PAUSE = 0.2  # seconds between two looks


@dataclass(frozen=True)
class Ended:
    """This says how a command ended."""

    status: int
    output: str
    peak: float  # bytes: on the fullest GPU, or of all its processes on a CPU


def gpu_bytes(gpus: Sequence[str]) -> list[float]:
    """Returns what the driver has handed out on each of these GPUs, with what PyTorch keeps in reserve."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", f"--id={','.join(gpus)}"]
    return [float(mebibytes) * 2**20 for mebibytes in subprocess.check_output(query, text=True).split()]


def resident_bytes(pid: int) -> float:
    """Returns the memory that a process and all its children hold."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
    return 0.0


def watch(
    arguments: Sequence[object], log: Path, gpus: Sequence[str], deadline: float, stop_when: Callable[[], bool] = bool
) -> Ended:
    """Runs a Python module. Once `stop_when` holds it is told to stop, and at the deadline this raises TimeoutError."""
    before, peak, stopped = gpu_bytes(gpus) if gpus else [], 0.0, False
    command, results = [sys.executable, "-m", *map(str, arguments)], log.with_suffix(".out")
    with log.open("a") as errors, results.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=errors, start_new_session=True)
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise TimeoutError
                if not stopped and (stopped := stop_when()):
                    process.send_signal(signal.SIGTERM)
                used = [now - idle for now, idle in zip(gpu_bytes(gpus), before, strict=True)] if gpus else []
                peak = max(peak, *used or [resident_bytes(process.pid)])
                time.sleep(_PAUSE)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return Ended(process.returncode, results.read_text(), peak)
