"""Work that the first process does in a thread, while all of them get on with something else."""

import contextvars
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from typing import Generic, TypeVar

from foresight.runtime import ranks

T = TypeVar("T")


class Background(Generic[T]):
    """Begins the work at once."""

    def __init__(self, work: Callable[[], T]) -> None:
        with ranks.alone():
            context = contextvars.copy_context()
        self._pool = ThreadPool(1)  # whose thread, unlike ThreadPoolExecutor's, does not keep Python from exiting
        self._running = self._pool.apply_async(context.run, (work,)) if ranks.is_first() else None
        self._pool.close()

    def wait(self) -> None:
        """Returns once the work has ended, in whatever way."""
        self._pool.join()

    def result(self) -> T:
        """Returns the work's result in every process, or raises what it raised."""
        return ranks.from_first(lambda: self._running.get())  # type: ignore[union-attr]  # the first process has one
