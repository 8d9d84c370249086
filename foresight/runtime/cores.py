"""Plain Python work, spread over this job's cores."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_PROCESS = 250  # items
_inherited: list[Callable[[], Any]] = []  # in a worker, each share's work


def core_numbers() -> frozenset[int]:
    """Returns this job's cores, which on a cluster may be only a few of its machine's."""
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores() -> int:
    """Counts this job's cores."""
    return len(core_numbers())


def spread(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Returns `work(items)`, computed in shares on all cores. `work` must treat each item independently.

    The workers are forked, so they start at once and know a game that was defined in a notebook. That is safe only
    on Linux and for plain Python, which is why a study, whose runs use PyTorch, spawns its own pool.
    """
    count = min(usable_cores(), len(items) // _WORTH_A_PROCESS) if sys.platform == "linux" else 1
    if count < 2:
        return work(items)
    shares = [items[n * len(items) // count : (n + 1) * len(items) // count] for n in range(count)]
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _inherit, (work, shares)) as pool:
        return [result for share in pool.map(_do_share, range(count)) for result in share]


def _inherit(work: Callable[[Any], Any], shares: Sequence[Any]) -> None:
    """A fork gets these arguments without pickling, which a notebook's game would not survive."""
    _inherited.extend(partial(work, share) for share in shares)
    exit_with_parent()


def _do_share(number: int) -> Any:
    return _inherited[number]()


def exit_with_parent() -> None:
    """Makes a pool's worker exit when its parent is killed."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
