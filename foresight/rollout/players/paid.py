"""What all players behind a service share: they are asked in parallel, can fail, and charge for each reply."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from foresight.models.reasoning import strip_reasoning
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.rollout.players.calls import answer_all
from foresight.runtime.paid_replies import PaidReply, current_journal

_BROKEN_OFF = ("error", "abort", "content_filter", "insufficient_system_resource")


class ServiceFailure(Exception):
    """The service answered, but not with what its model said. That is never a move."""


def is_cut_off(finish_reason: object) -> bool:
    """Tells whether a reply hit its token limit, and raises if the service itself broke it off."""
    reason = str(finish_reason).casefold()
    if reason in _BROKEN_OFF:
        raise ServiceFailure(f"it broke off its reply, with the finish_reason {reason!r}.")
    return reason in ("length", "max_tokens")


class PaidPlayer(Player):
    """This buys each reply once: one that the stage's journal holds is not asked for again."""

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
