"""What every game is: a seeded state machine over text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, TypeVar

from foresight.episode import Episode, Instance, Payoff
from foresight.files import Record
from foresight.settings import Section

S = TypeVar("S", bound=Section)

SPLITS = ("train", "validation", "test")
FORFEIT = "forfeit"

Script = Callable[[Any, str, Random], str]
"""A scripted player: (game, role, rng) -> what it says. It reads only what its seat may know."""


class UnusableReply(Exception):
    """The text is no move. The seat forfeits."""


class Game(ABC, Generic[S]):
    """One play of one instance. Its seed and its utterances so far determine it, so replaying them forks it.

    What a seat sees only grows. That lets the sampler keep its cache and the trainer use one row per seat.
    """

    name: ClassVar[str]
    section: ClassVar[str]  # the key of its settings
    Settings: ClassVar[type[Section]]
    roles: tuple[str, ...]
    cooperative: ClassVar[bool] = False
    zero_sum: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False  # if so, evaluating one seat is enough
    decay: ClassVar[float] = 0.8  # the default discount per round
    scripts: ClassVar[Mapping[str, Script]]  # the first is the default teacher and partner
    sound_outcomes: ClassVar[frozenset[str]]  # SFT imitates only games that end in one of these

    def __init__(self, data: Record, settings: S, seed: int) -> None:
        self.settings = settings
        self.roles = self.roles_for(settings)
        self.rng = Random(seed)
        self.round = 1
        self.history: list[tuple[str, str]] = []
        self.payoffs: list[Payoff] = []
        self.outcome: str | None = None
        self.table_score: float | None = None
        self.kept: str | None = None  # set by a game that tidies the latest utterance; see `Turn.kept`
        self._unread: dict[str, list[str]] = {role: [] for role in self.roles}

    def to_move(self) -> tuple[str, ...]:
        """The seats that speak now. By default they take turns, in the order of `roles`."""
        return () if self.outcome else (self.roles[len(self.history) % len(self.roles)],)

    @property
    def simultaneous(self) -> bool:
        """Whether the seats that speak now do so without hearing each other."""
        return False

    def coming_round(self) -> int:
        return len(self.history) // len(self.roles) + 1

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        """What a legal reply can go on with after these pieces, or nothing if it is complete.

        Most games list whole replies, as the first piece. With no first piece, the reply is free text.
        """
        return ()

    def observe(self, role: str) -> str:
        """What this seat has been shown since it last looked."""
        news, self._unread[role] = self._unread[role], []
        return "\n".join(news)

    def act(self, role: str, text: str) -> bool:
        """Play one utterance. Returns False if it was empty or unparsable, which forfeits."""
        if role not in self.to_move():
            raise ValueError(f"it is not the {role}'s turn")
        self.round, self.kept = self.coming_round(), None
        self.history.append((role, text))
        try:
            self.resolve(role, text)
        except UnusableReply:
            self.forfeit(role)
            return False
        return True

    def show(self, role: str, text: str) -> None:
        self._unread[role].append(text)

    def relay(self, speaker: str, listener: str, text: str) -> None:
        # On one line, so that nobody can forge a line of another's.
        self.show(listener, f"{speaker.capitalize()}: {' '.join(text.split())}")

    def pay(self, rewards: Mapping[str, float]) -> None:
        self.payoffs += [Payoff(role=role, round=self.round, reward=reward) for role, reward in rewards.items()]

    def finish(self, outcome: str, rewards: Mapping[str, float]) -> None:
        self.outcome = outcome
        self.pay(rewards)

    def same_move(self, original: str, reworded: str) -> bool:
        """Whether a rewording keeps what the outcome alone does not show."""
        return True

    @property
    def scriptable(self) -> bool:
        """Whether the scripted players can play this instance."""
        return True

    @property
    @abstractmethod
    def reply_tokens(self) -> int:
        """The default limit on a reply."""

    @abstractmethod
    def resolve(self, role: str, text: str) -> None:
        """Judge an utterance, then relay it or finish the game. Raises UnusableReply if it is no move."""

    @abstractmethod
    def forfeit(self, role: str) -> None:
        """Give the seat the game's worst reward."""

    @classmethod
    def roles_for(cls, settings: S) -> tuple[str, ...]:
        return cls.roles

    @classmethod
    def panel(cls) -> list[str]:
        """The scripted players that evaluation meets by default."""
        return list(cls.scripts)[:1]

    @classmethod
    def score(cls, episode: Episode, role: str) -> float:
        """The seat's reward as evaluation reports it."""
        return episode.reward(role)

    @classmethod
    @abstractmethod
    def instances(cls, settings: S, split: str, count: int, rng: Random) -> list[Instance]:
        """Up to `count` distinct instances. No seed or count moves an instance to another split."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, settings: S) -> tuple[Instance, S]:
        """The instance and settings of a game saved elsewhere. Raises ValueError if it is malformed."""

    @classmethod
    @abstractmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        """What evaluation averages for a seat, besides reward. The first is the headline."""

    @classmethod
    def input_files(cls, settings: S) -> list[Path]:
        """The files that the instances are made from."""
        return []


def numbered_instances(game: str, split: str, count: int) -> list[Instance]:
    """For a game whose plays differ only by their seeds, so that nothing can be held out."""
    return [Instance(game=game, key=f"{split}-{n}", data={"number": n}) for n in range(count)]
