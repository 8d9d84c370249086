"""Open and moderated conversation."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from foresight.episode import UNSCORED
from foresight.games.arena.file import Arena
from foresight.games.base import FORFEIT, Game, UnusableReply
from foresight.io import Record

TOP_SCORE = 10
_TRIES = 3  # for a score


@dataclass(frozen=True)
class _Step:
    kind: Literal["talk", "remark", "ending", "score"]
    round: int
    roles: tuple[str, ...]
    about: str = ""  # the seat that is scored


class Conversation(Game[Any]):
    """The seats of an arena talk in turn or at once. A moderator may comment, end the game and score them."""

    arena: ClassVar[Arena]

    def __init__(self, data: Record, settings: Any, seed: int) -> None:
        super().__init__(data, settings, seed)
        self._agenda = deque(self._plan())
        self._said: dict[str, str | None] = {}  # in this step, and as yet unheard. None is a forfeit
        self._scores: dict[str, float] = {}
        self._failures = 0
        self._ending = "limit"
        whisper = " To speak to one of them in private, begin with @ and the name." * self.arena.private_messages
        for role in self.roles:
            self.show(role, f"You are {role}. Present: {', '.join(self.roles)}.{whisper}")
        self._prompt()

    def _plan(self) -> Iterator[_Step]:
        arena, seats, moderator = self.arena, tuple(self.players), self.arena.moderator
        groups = [seats] if arena.simultaneous else [(seat,) for seat in seats]
        for number in range(1, arena.rounds + 1):
            for group in groups:
                yield _Step("talk", number, group)
                if moderator and (moderator.speaks == "turn" or group == groups[-1]):
                    yield from [_Step("remark", number, self.officials)] * (moderator.speaks != "never")
                    yield from [_Step("ending", number, self.officials)] * bool(moderator.ending)
        for seat in seats if moderator and moderator.scoring else ():
            yield _Step("score", 0, self.officials, seat)

    @property
    def reply_tokens(self) -> int:
        return 128

    @property
    def simultaneous(self) -> bool:
        return bool(self._agenda) and len(self._agenda[0].roles) > 1

    def coming_round(self) -> int:
        return self._agenda[0].round or self.round

    def to_move(self) -> tuple[str, ...]:
        return () if self.outcome else tuple(role for role in self._agenda[0].roles if role not in self._said)

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        replies = {"ending": ["yes", "no"], "score": [str(score) for score in range(TOP_SCORE + 1)]}
        return () if pieces else replies.get(self._agenda[0].kind, ())

    def resolve(self, role: str, text: str) -> None:
        step = self._agenda[0]
        if not text.strip():
            raise UnusableReply
        if step.kind == "talk":
            self._talk(role, text)
            return
        if step.kind == "remark":
            self._remark(role, text)
        elif step.kind == "score":
            self._scores[step.about], self._failures = score_in(text.replace(step.about, "")), 0
        elif _is_yes(text):
            self._ending, self._agenda = "ended", deque([step, *(s for s in self._agenda if s.kind == "score")])
        self._go_on()

    def forfeit(self, role: str) -> None:
        """A moderator has no reward to lose. Its silence is passed over, but a score is asked for again."""
        kind = self._agenda[0].kind
        self._failures += kind == "score"
        if kind == "talk":
            self._talk(role, None)
        elif kind != "score":
            self._go_on()
        elif self._failures < _TRIES:
            self._prompt()
        else:
            self.finish(UNSCORED, dict.fromkeys(self.players, 0.0))

    def _talk(self, role: str, text: str | None) -> None:
        self._said[role] = text
        if len(self._said) < len(self._agenda[0].roles):
            return
        if silent := [seat for seat, said in self._said.items() if said is None]:
            best = 1.0 if self.reward_range else 0.0
            self.finish(FORFEIT, {seat: 0.0 if seat in silent else best for seat in self.players})
            return
        for speaker in self._agenda[0].roles:
            said = self._said.pop(speaker) or ""
            for listener in self._audience(said):
                if listener != speaker:
                    self.relay(speaker, listener, said)
        self._go_on()

    def _audience(self, text: str) -> list[str]:
        """A private message to a name that nobody has reaches no player, rather than all."""
        if not (self.arena.private_messages and text.lstrip().startswith("@")):
            return list(self.roles)
        named = [seat for seat in self.players if re.match(rf"\s*@\s*{re.escape(seat)}(?!\w)", text, re.IGNORECASE)]
        return [*sorted(named, key=len)[-1:], *self.officials]

    def _remark(self, role: str, text: str) -> None:
        assert self.arena.moderator
        visible_to = self.arena.moderator.visible_to
        for seat in self.players:
            if visible_to == "all" or seat.casefold() in (name.strip().casefold() for name in visible_to):
                self.relay(role, seat, text)

    def _go_on(self) -> None:
        self._agenda.popleft()
        if self._agenda:
            self._prompt()
        else:
            self.finish(self._ending, {seat: self._scores.get(seat, 0.0) for seat in self.players})

    def _prompt(self) -> None:
        step, moderator = self._agenda[0], self.arena.moderator
        request = "Your turn."
        if moderator and step.kind == "ending":
            request = f"{moderator.ending} Reply yes or no."
        elif moderator and step.kind == "score":
            request = f"{moderator.scoring} Score {step.about} from 0 to {TOP_SCORE}. Reply with the number only."
        for role in step.roles:
            self.show(role, request)


def _is_yes(text: str) -> bool:
    """By the whole first word: "You two go on" is no yes."""
    answer = re.match(r"[\W_]*(yes|no)(?![^\W_])", text, re.IGNORECASE)
    if not answer:
        raise UnusableReply
    return answer[1].casefold() == "yes"


def score_in(text: str) -> float:
    """Reads a judge's one number, as a share of the top score."""
    numbers = re.findall(r"-?[0-9]+(?:\.[0-9]+)?", re.sub(rf"(/|out of) ?{TOP_SCORE}\b", "", text))
    if len(numbers) != 1 or not 0 <= float(numbers[0]) <= TOP_SCORE:
        raise UnusableReply
    return float(numbers[0]) / TOP_SCORE
