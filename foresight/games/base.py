"""What every game is: a seeded state machine over text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from foresight.episode import Episode, Instance, Payoff
from foresight.io import Record, Section

S = TypeVar("S", bound=Section)
SPLITS = ("train", "validation", "test")
FORFEIT = "forfeit"
Script = Callable[[Any, str, Random], str]
"""A scripted player: (game, role, rng) -> what it says. It reads only what its seat may know."""


class UnusableReply(Exception):
    """A game raises this for text that is no move, and the seat then forfeits."""


@dataclass(frozen=True)
class FixedPlayer:
    """Who has a seat that is not MODEL's: a script, a checkpoint, an endpoint or a person."""

    player: str
    temperature: float | None = None  # by default that of the stage

    @property
    def name(self) -> str:
        """Returns the player's name without an endpoint's address, which does not say who it is."""
        name = re.sub(r"@https?://.*", "", self.player)
        return name if self.temperature is None else f"{name} at {self.temperature:g}"


@dataclass(frozen=True)
class Secret:
    """What some seats have to work out, and how one of them would name it.

    Training asks each of the `hearers` for it, on a side branch that no game ever sees. The hearer is shown the
    `question`, if there is one, and its reply is begun with `lead`. The `answer` is what it should say next.
    """

    answer: str
    hearers: tuple[str, ...]
    lead: str = ""
    question: str = ""

    @property
    def reply(self) -> str:
        """Returns the whole reply that names the secret."""
        return f"{self.lead} {self.answer}".strip()


class Imagined(NamedTuple):
    """A game that a seat could not tell from the one that it is in: its instance's data, and what has been said."""

    data: Record
    history: Sequence[tuple[str, str]]  # (role, text)


def relayed(speaker: str, text: str) -> str:
    """Writes an utterance on one labelled line, so that nobody can forge a line of another's."""
    return f"{speaker[:1].upper()}{speaker[1:]}: {' '.join(text.split())}"


class Game(ABC, Generic[S]):
    """A game object is one play of one instance. Its seed and its utterances determine it, so replaying them forks it.

    What a seat sees only grows. That lets the sampler keep its cache and the trainer use one row per seat.
    """

    name: ClassVar[str]
    roles: tuple[str, ...]
    section: ClassVar[str] = ""  # the key of its settings, if it has any
    Settings: ClassVar[type[Section]] = Section
    reward_range: ClassVar[tuple[float, float] | None] = (0.0, 1.0)  # None if the game has no rewards
    cooperative: ClassVar[bool] = False
    zero_sum: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False  # if so, evaluating one seat is enough
    decay: ClassVar[float] = 0.8  # the default discount per round
    scripts: ClassVar[Mapping[str, Script]] = {}  # the first is the default teacher and partner
    paired: ClassVar[tuple[str, ...]] = ()  # measures that, like the reward, are compared with SFT's game by game
    goals: ClassVar[Mapping[str, str]] = {}  # by measure, whether a `higher` or a `lower` one is better
    officials: ClassVar[tuple[str, ...]] = ()  # roles, such as a moderator's, that speak but do not play
    prefaces: ClassVar[Mapping[str, str]] = {}  # what a role is shown before all else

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
        self._shown: dict[str, list[str]] = {role: [] for role in self.roles}
        self._read = dict.fromkeys(self.roles, 0)
        for role, preface in self.prefaces.items():
            self.show(role, preface)

    @property
    def players(self) -> list[str]:
        """Lists the roles that play, which leaves out the officials."""
        return [role for role in self.roles if role not in self.officials]

    def to_move(self) -> tuple[str, ...]:
        """Returns the seats that speak now. By default they take turns, in the order of `roles`."""
        return () if self.outcome else (self.roles[len(self.history) % len(self.roles)],)

    @property
    def simultaneous(self) -> bool:
        """Tells whether the seats that speak now do so without hearing each other."""
        return False

    def coming_round(self) -> int:
        """Returns the number of the round that the next utterance belongs to, counted from 1."""
        return len(self.history) // len(self.roles) + 1

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        """Returns what a legal reply can go on with after these pieces, or nothing if it is complete.

        Most games list whole replies, as the first piece. With no first piece, the reply is free text.
        """
        return ()

    def observe(self, role: str) -> str:
        """Returns what this seat has been shown since it last looked."""
        news, self._read[role] = self._shown[role][self._read[role] :], len(self._shown[role])
        return "\n".join(news)

    def shown(self, role: str) -> list[str]:
        """Returns all that this seat has been shown, oldest first. Unlike `observe`, it changes nothing."""
        return list(self._shown[role])

    def act(self, role: str, text: str) -> bool:
        """Plays one utterance, and returns False if it was empty or unparsable, which forfeits."""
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
        """Tells a seat something, which it reads before its next turn."""
        self._shown[role].append(text)

    def as_relayed(self) -> list[tuple[str, str]]:
        """Returns the history as `relay` passes it on, without its line breaks."""
        return [(role, " ".join(text.split())) for role, text in self.history]

    def relay(self, speaker: str, listener: str, text: str) -> None:
        """Passes on what one seat said to another, as one labelled line."""
        self.show(listener, relayed(speaker, text))

    def pay(self, rewards: Mapping[str, float]) -> None:
        """Pays these rewards, by role, in the present round."""
        self.payoffs += [Payoff(role=role, round=self.round, reward=reward) for role, reward in rewards.items()]

    def finish(self, outcome: str, rewards: Mapping[str, float]) -> None:
        """Ends the game with this outcome, and pays these rewards."""
        self.outcome = outcome
        self.pay(rewards)

    def secret_to_find(self) -> Secret | None:
        """Returns what some seats have to work out, if anything. It is asked of a game that was just set up."""
        return None

    @classmethod
    def declares_secret(cls) -> bool:
        """Tells whether the game declares a secret."""
        return cls.secret_to_find is not Game.secret_to_find

    def imagine(self, role: str, rng: Random) -> Imagined | None:
        """Returns a game that fits all that this seat has been shown, for it to look ahead in.

        It gets a new seed. So its data must pin what the seat knows, and draw with `rng` or leave to that seed what it
        does not. Its history leaves out sealed moves, and any words that the seat did not hear. Without this, games
        and listed moves are drawn until they fit, which works where there are few.
        """
        return None

    def same_move(self, original: str, reworded: str) -> bool:
        """Tells whether a rewording keeps what the outcome alone does not show."""
        return True

    @property
    def scriptable(self) -> bool:
        """Tells whether the scripted players can play this instance."""
        return bool(self.scripts)

    @property
    def reply_tokens(self) -> int:
        """Returns the default limit on the tokens of a reply."""
        return 64

    @abstractmethod
    def resolve(self, role: str, text: str) -> None:
        """Judges an utterance, then relays it or finishes the game. It raises UnusableReply if that is no move."""

    def forfeit(self, role: str) -> None:
        """Gives the seat the game's worst reward. By default the game ends, and any opponents get the best."""
        worst, best = self.reward_range or (0.0, 0.0)
        self.finish(FORFEIT, {seat: worst if seat == role or self.cooperative else best for seat in self.players})

    @classmethod
    def roles_for(cls, settings: S) -> tuple[str, ...]:
        """Returns the roles, for a game in which they depend on the settings."""
        return cls.roles

    @classmethod
    def fixed_players_for(cls, settings: S) -> Mapping[str, FixedPlayer]:
        """Returns the roles that the game itself gives to others than MODEL. Officials must be among them."""
        return {}

    @classmethod
    def is_sound(cls, outcome: str) -> bool:
        """Tells whether SFT should imitate a game that ended so."""
        return outcome != FORFEIT

    @classmethod
    def panel(cls) -> list[str]:
        """Names the scripted players that evaluation meets by default."""
        return list(cls.scripts)[:1]

    @classmethod
    def score(cls, episode: Episode, role: str) -> float:
        """Returns the seat's reward as evaluation reports it."""
        return episode.reward(role)

    @classmethod
    def instances(cls, settings: S, split: str, count: int, rng: Random) -> list[Instance]:
        """Draws up to `count` distinct instances. No seed or count moves an instance to another split.

        By default plays differ only by their seeds, and nothing is held out.
        """
        return [Instance(game=cls.name, key=f"{split}-{n}", data={"number": n}) for n in range(count)]

    @classmethod
    def is_held_out(cls, instance: Instance) -> bool:
        """Tells whether an instance is of the validation or test split. One from a training row has only its key."""
        return instance.key.startswith(("validation-", "test-"))

    @classmethod
    def from_record(cls, record: Record, settings: S) -> tuple[Instance, S]:
        """Returns the instance and settings of a game saved elsewhere, or raises ValueError if it is malformed."""
        raise ValueError("only its own episodes can be read, since they have the seed")

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        """Returns the numbers that evaluation averages for a seat, besides its reward."""
        return {}

    @classmethod
    def input_files(cls, settings: S) -> list[Path]:
        """Lists the files that the instances are made from."""
        return []


class SimultaneousGame(Game[S]):
    """All seats move at once. Moves are sealed until the last seat has made its own, so none can leak."""

    def __init__(self, data: Record, settings: S, seed: int) -> None:
        self._sealed: dict[str, Any] = {}
        super().__init__(data, settings, seed)

    @property
    def simultaneous(self) -> bool:
        return True

    def to_move(self) -> tuple[str, ...]:
        return () if self.outcome else tuple(role for role in self.roles if role not in self._sealed)

    def seal(self, role: str, move: Any) -> dict[str, Any] | None:
        """Keep the seat's move. Return the round's moves in seat order if it was the last, and otherwise None."""
        self._sealed[role] = move
        return {role: self._sealed.pop(role) for role in self.roles} if len(self._sealed) == len(self.roles) else None
