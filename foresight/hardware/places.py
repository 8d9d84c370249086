"""Where processes compute, and whether two groups of them can work at once without getting in each other's way."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from foresight.runtime import core_numbers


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
