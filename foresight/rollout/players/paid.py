"""Players behind a service, which are asked in parallel threads, can fail, and charge for each reply."""

import contextvars
import hashlib
import json
import threading
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Any, Self

from foresight.models.reasoning import strip_reasoning
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.runtime import log, stopping
from foresight.runtime.paid_replies import PaidReply, current_journal

_GRACE = 20  # seconds that a stopped run waits for replies on their way. Slurm kills a job 30 after SIGTERM
_BROKEN_OFF = ("error", "abort", "content_filter", "insufficient_system_resource")


class Calls:
    """Keeps each player's `slots` filled, in the order of asking.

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


class ServiceFailure(Exception):
    """The service answered, but not with what its model said. That is never a move."""


def is_cut_off(finish_reason: object) -> bool:
    """Tells whether a reply hit its token limit, and raises if the service itself broke it off."""
    reason = str(finish_reason).casefold()
    if reason in _BROKEN_OFF:
        raise ServiceFailure(f"it broke off its reply, with the finish_reason {reason!r}.")
    return reason in ("length", "max_tokens")


class PaidPlayer(Player):
    """Buys each reply once: one that the stage's journal holds is not asked for again."""

    def __init__(self, name: str, concurrency: int, options: dict[str, Any]) -> None:
        """`options` are what the service is told besides the messages, such as the temperature."""
        self.name, self.slots, self.options = name, concurrency, options

    @abstractmethod
    def buy(self, ask: Ask) -> PaidReply:
        """Asks the service for one reply, and raises a UserError if it fails for good."""

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        return answer_all(self, asks)

    def answer(self, ask: Ask) -> Reply:
        journal, key = current_journal(), self._key_of(ask)
        paid = journal.get(key) if journal else None
        if paid is None:
            paid = self.buy(ask)
            if journal:
                journal.add(key, paid)
        return Reply(strip_reasoning(paid.text), paid.cut_off)

    def _key_of(self, ask: Ask) -> str:
        """The seat and the seed tell apart two plays whose prompts are the same."""
        request = [self.name, self.options, ask.seat, ask.seed, ask.messages()]
        return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:32]
