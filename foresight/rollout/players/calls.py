"""Calls to players that sit behind a service. Each runs in a thread, and replies are taken as they arrive."""

import contextvars
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Self

from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime import log, stopping

_GRACE = 20  # seconds that a stopped run waits for replies on their way. Slurm kills a job 30 after SIGTERM


class Calls:
    """This keeps each player's `slots` filled, in the order of asking.

    After a failure or a signal no call is begun, and those on their way are awaited, since they may be paid for.
    """

    def __init__(self) -> None:
        self.open = 0  # calls whose results have not been taken
        # Unlike those of ThreadPoolExecutor, these threads do not keep Python from exiting while a request hangs.
        self._pools: dict[int, ThreadPool] = {}
        self._results: SimpleQueue[tuple[Ask, Reply | BaseException | None]] = SimpleQueue()
        self._given_up = threading.Event()

    def send(self, player: Player, ask: Ask) -> None:
        """Asks the player, as soon as it has a free slot."""
        if id(player) not in self._pools:
            self._pools[id(player)] = ThreadPool(player.slots)
        self.open += 1
        self._pools[id(player)].apply_async(contextvars.copy_context().run, (self._call, player, ask))

    def _call(self, player: Player, ask: Ask) -> None:
        try:
            self._results.put((ask, None if self._given_up.is_set() else player.answer(ask)))
        except BaseException as failure:  # noqa: BLE001 (`arrived` raises it)
            self._given_up.set()
            self._results.put((ask, failure))

    def arrived(self, wait: bool) -> Iterator[tuple[Ask, Reply]]:
        """Yields the replies that are there, with `wait` at least one. It raises what a player has raised."""
        while self.open and (wait or not self._results.empty()):
            ask, result = self._results.get()
            self.open -= 1
            if isinstance(result, BaseException):
                raise result
            if result:
                wait = False
                yield ask, result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._given_up.set()
        try:
            if not isinstance(error, KeyboardInterrupt):
                self._await_all(None)
            elif self.open and not stopping.insisted():
                log.warning("Waiting up to %d seconds for replies on their way. A second Ctrl-C stops at once.", _GRACE)
                self._await_all(time.monotonic() + _GRACE)
        finally:
            for pool in self._pools.values():
                pool.terminate()

    def _await_all(self, deadline: float | None) -> None:
        for _ in range(self.open):
            try:
                self._results.get(timeout=deadline and max(0, deadline - time.monotonic()))
            except Empty:
                return


def answer_all(player: Player, asks: Sequence[Ask]) -> list[Reply]:
    """Returns a reply for each ask, in the same order."""
    replies: dict[int, Reply] = {}
    with Calls() as calls:
        for ask in asks:
            calls.send(player, ask)
        while calls.open:
            replies |= {id(ask): reply for ask, reply in calls.arrived(wait=True)}
    return [replies[id(ask)] for ask in asks]
