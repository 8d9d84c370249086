"""How fast a device multiplies and reads: measured if it is here, and else from its maker's specification."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from foresight.hardware.machine import GB, Machine

# By GB of memory: the slowest common card of that size, with its dense bfloat16 TFLOPS and its TB a second.
_CARDS = {
    24: ("an A10", 125, 0.6),
    40: ("an A100 40 GB", 312, 1.555),
    48: ("an A40", 150, 0.696),
    80: ("an A100 80 GB", 312, 1.935),
    141: ("an H200", 989, 4.8),
}
_ROWS = {"cpu": 512}  # of the product that is timed. A GPU needs more to be busy
_BYTES_READ = 128_000_000  # more than a cache holds


@dataclass(frozen=True)
class Rates:
    """The best that one device does."""

    operations: float  # a second, in a large matrix product
    bytes: float  # read from its memory in a second
    source: str  # in words


def rates_of(machine: Machine, precision: str, width: int, threads: int | None = None) -> Rates:
    """Returns the rates for a model of this hidden size. On a CPU they are for `threads`, by default PyTorch's."""
    if machine.is_here:
        return _measured(machine.device, precision, width, threads or torch.get_num_threads())
    card, teraflops, terabytes = _CARDS[min(_CARDS, key=lambda size: abs(size * GB - machine.memory))]
    return Rates(teraflops * 1e12, terabytes * 1e12, f"the specification of {card}")


@functools.cache
def _measured(device: str, precision: str, width: int, threads: int) -> Rates:
    def ones(*shape: int) -> torch.Tensor:
        return torch.ones(shape, dtype=getattr(torch, precision), device=device)

    tokens, weights = ones(_ROWS.get(device, 4096), width), ones(min(3 * width, 4096), width)
    block, before = torch.ones(_BYTES_READ // 4, device=device), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        operations = 2 * tokens.numel() * len(weights) / _shortest(lambda: tokens @ weights.T)
        return Rates(operations, _BYTES_READ / _shortest(block.sum), "rates measured on this machine")
    finally:
        torch.set_num_threads(before)


def _shortest(work: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(10):
        began = time.perf_counter()
        work().flatten()[0].item()  # which waits for a GPU
        times.append(time.perf_counter() - began)
    return min(times)
