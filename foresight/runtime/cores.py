"""Plain Python work, spread over this job's cores."""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_PROCESS = 250  # items


def core_numbers() -> frozenset[int]:
    """Returns this job's cores, which on a cluster may be only a few of its machine's."""
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores() -> int:
    """Counts this job's cores."""
    return len(core_numbers())


def spread(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Returns `work(items)`, for work that treats each item alone, and is done on the items' shares at once.

    The helpers are forks, which know a game even if it was defined in a notebook. Forking is safe on Linux only.
    """
    count = max(1, min(usable_cores(), len(items) // _WORTH_A_PROCESS)) if sys.platform == "linux" else 1
    own, *others = (items[n * len(items) // count : (n + 1) * len(items) // count] for n in range(count))
    with ExitStack() as helpers:
        results = [helpers.enter_context(_forked(work, share)) for share in others]
        return work(own) + [found for result in results for found in result()]


@contextmanager
def _forked(work: Callable[[Sequence[T]], list[R]], share: Sequence[T]) -> Iterator[Callable[[], list[R]]]:
    reading, writing = os.pipe()
    if (helper := os.fork()) == 0:
        try:
            os.close(reading)  # so that it cannot wait for a parent that is gone
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pickle.dumps(work(share)))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as pipe:
            # A helper that failed has sent nothing. Its share is then done here, where the failure can be raised.
            yield lambda: pickle.loads(sent) if (sent := pipe.read()) else work(share)
    finally:
        os.kill(helper, signal.SIGKILL)
        os.waitpid(helper, 0)
