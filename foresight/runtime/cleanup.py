"""Frees what must not outlive a stage or a plan, and keeps garbage collection cheap while training."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


class Scope:
    """A stretch of work, at whose end things are let go, however it ends."""

    def __init__(self) -> None:
        self._open: list[ExitStack] = []  # a user's callback may run a plan within a plan

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Calls, when the block ends, all that `at_end` was given in it, the latest first."""
        with ExitStack() as stack:
            self._open.append(stack)
            stack.callback(self._open.pop)
            yield

    def at_end(self, let_go: Callable[[], object]) -> None:
        """Notes something to be done at the end. Outside any such scope, it is left to the end of the program."""
        if self._open:
            self._open[-1].callback(let_go)


STAGE, PLAN = Scope(), Scope()


@contextmanager
def collecting_only_new_objects() -> Iterator[None]:
    """Sets all that exists aside until the block ends.

    A step makes enough objects to bring on a full collection, which takes half a second once transformers is loaded.
    """
    if gc.get_freeze_count() > len(gc.get_objects()):  # the program has done so itself, and we must not undo that
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()  # or the model could never be collected
