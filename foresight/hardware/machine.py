"""The machine that a run is planned for, real or only described, and where on it processes compute."""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware.devices import pick_device, pick_dtype, uses_vllm
from foresight.hardware.launch import process_count
from foresight.runtime import core_numbers

GB = 1e9
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Machine:
    """A machine has a device for each process, except that on a CPU the processes share one."""

    device: str  # such as `cuda` or `cpu`
    memory: float  # bytes of one device
    processes: int
    precision: str  # what `runtime.precision=auto` comes to
    has_vllm: bool  # if so, `runtime.engine=auto` takes it wherever it can
    is_here: bool = True  # or only described

    @classmethod
    def here(cls, runtime: RuntimeSettings) -> "Machine":
        """Looks at this machine."""
        automatic = RuntimeSettings(device=runtime.device, cpu_bfloat16=runtime.cpu_bfloat16 and not runtime.four_bit)
        precision = str(pick_dtype(automatic)).removeprefix("torch.")
        device = pick_device(runtime).type
        return cls(device, capacity(runtime), process_count(runtime), precision, uses_vllm(automatic))

    @classmethod
    def described(cls, gpus: str, runtime: RuntimeSettings) -> "Machine":
        """Reads a description such as `4x80`: four GPUs of 80 GB, which have bfloat16, and the install with vLLM."""
        found = re.fullmatch(r"(?:([1-9]\d*) *[x\u00d7*] *)?([1-9]\d*(?:\.\d+)?) *(?:gi?b?)?", gpus.strip().casefold())
        if not found or not (found[1] or float(found[2]) > 8):  # a bare 4 means four GPUs, and says nothing of them
            raise UserError(f"--gpus {gpus!r} must give the number of GPUs and the GB of each, as in 4x80.")
        count = int(found[1] or 1)
        if (runtime.processes or count) > count:
            raise UserError(f"{runtime.processes} processes need a GPU each, and --gpus gives {count}.")
        return cls("cuda", float(found[2]) * GB, runtime.processes or count, "bfloat16", has_vllm=True, is_here=False)

    def settled(self, runtime: RuntimeSettings) -> RuntimeSettings:
        """Returns the settings with the precision and the engine that `auto` comes to here."""
        precision = self.precision if runtime.precision == "auto" else runtime.precision
        suits_vllm = self.has_vllm and precision != "float32" and not runtime.four_bit
        engine = runtime.engine if runtime.engine != "auto" else "vllm" if suits_vllm else "transformers"
        return runtime.model_copy(update={"precision": precision, "engine": engine})


def capacity(runtime: RuntimeSettings) -> float:
    """Returns the device's memory in bytes, which on a CPU is at most the container's limit."""
    device = pick_device(runtime)
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdecimal() else float("inf"))


@dataclass(frozen=True)
class Place:
    """The GPU that a process computes on, or else its threads and the cores that they may run on."""

    machine: str
    gpu: str | None = None  # its UUID, since each process may number the GPUs in its own way
    threads: int = 0
    cores: frozenset[int] = frozenset()


def place_of(device: torch.device) -> Place:
    """Returns the place of this process, which computes on `device`."""
    machine = socket.gethostname()
    if device.type == "cpu":
        return Place(machine, threads=torch.get_num_threads(), cores=core_numbers())
    return Place(machine, str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else device.type)


def are_apart(ours: Sequence[Place], theirs: Sequence[Place]) -> bool:
    """Tells whether the groups share no GPU, and have a core for each thread on any machine whose cores both use.

    On one GPU they would need memory at the same time. With too few cores, PyTorch's threads spin while they wait
    for one that is not running, which is many times slower than taking turns.
    """
    if {place.gpu for place in ours if place.gpu} & {place.gpu for place in theirs}:
        return False
    for machine in _on_cores(ours) & _on_cores(theirs):
        there = [place for place in (*ours, *theirs) if place.machine == machine]
        if sum(place.threads for place in there) > len({core for place in there for core in place.cores}):
            return False
    return True


def _on_cores(places: Sequence[Place]) -> set[str]:
    return {place.machine for place in places if not place.gpu}
