"""Frees what must not outlive a stage or a plan."""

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
