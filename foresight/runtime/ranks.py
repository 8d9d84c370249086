"""The processes that train together.

All of them run the same code on the same data. They split the model's passes, and swap the results.
Outside `together`, and in a run of one process, every function here acts as if there were no others.
"""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

K = TypeVar("K")
T = TypeVar("T")

_PATIENCE = timedelta(days=30)  # the others wait while the first process does a stage alone


@dataclass
class _World:
    group: Any = None  # for Python objects, on the CPU


_world = _World()
_together = ContextVar("together", default=False)  # a thread that plays ahead is alone, whatever the trainer does


def launched() -> int:
    """Counts the processes that a launcher has started, this one among them."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_first() -> bool:
    """Tells whether this is the first process, which alone writes results and reports progress."""
    return launched() == 1 or os.environ["RANK"] == "0"


def count() -> int:
    """Counts the processes that share the present work."""
    return launched() if _together.get() else 1


def rank() -> int:
    """Returns this process's number among them, counted from 0."""
    return int(os.environ["RANK"]) if _together.get() else 0


def join(on_cpu: bool, rendezvous: str = "env://") -> None:
    """Connects this process to the others, unless it is connected already."""
    from accelerate import PartialState
    from torch import distributed

    if _world.group is None:
        backend = "gloo" if on_cpu else "nccl"
        distributed.init_process_group(backend, rendezvous, rank=int(os.environ["RANK"]), world_size=launched())
        PartialState(cpu=on_cpu)  # gives this process its device
        _world.group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        atexit.register(_leave)


def _leave() -> None:
    """Ends the threads of the group that is used last. One that frees a tensor as Python exits aborts the process.

    The default group is left alone, since destroying NCCL's can hang a process that is failing.
    """
    from torch import distributed

    if distributed.is_initialized():  # a user's program may have destroyed every group itself
        distributed.destroy_process_group(_world.group)
    _world.group = None  # the last reference, whose end waits for the threads


def together() -> AbstractContextManager[None]:
    """Lets the processes share the work of the block, which all of them must enter."""
    return _sharing(_world.group is not None)


def alone() -> AbstractContextManager[None]:
    """Lets this process do the work of the block as if there were no others."""
    return _sharing(False)


@contextmanager
def _sharing(shared: bool) -> Iterator[None]:
    before = _together.set(shared)
    try:
        yield
    finally:
        _together.reset(before)


def share(items: Sequence[T]) -> Sequence[T]:
    """Returns this process's part. Neighbours stay together, since they tend to have prefixes in common."""
    return items[rank() * len(items) // count() : (rank() + 1) * len(items) // count()]


def gather(own: T) -> list[T]:
    """Returns every process's value, in their order."""
    if count() == 1:
        return [own]
    from torch import distributed

    values: list[Any] = [None] * count()
    distributed.all_gather_object(values, own, _world.group)
    return values


def merge(own: Mapping[K, T]) -> dict[K, T]:
    """Returns one dict with every process's entries."""
    return {key: value for part in gather(own) for key, value in part.items()}


def add_up(own: Mapping[str, float]) -> dict[str, float]:
    """Returns each key's sum over the processes."""
    parts = gather(dict(own))
    return {key: sum(part.get(key, 0.0) for part in parts) for part in parts for key in part}


def add_up_tensors(tensors: Iterable[Any]) -> None:
    """Replaces each tensor, in place, by its sum over the processes."""
    if count() > 1:
        from torch import distributed

        for work in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()


def from_first(make: Callable[[], T]) -> T:
    """The first process does this alone, and all get its result."""
    if count() == 1:
        return make()
    from torch import distributed

    with alone():
        box = [make() if is_first() else None]
    distributed.broadcast_object_list(box, 0, _world.group)
    return box[0]  # type: ignore[return-value]
