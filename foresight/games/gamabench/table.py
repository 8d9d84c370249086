"""What the GAMABench games share: a table of equal seats that reply in JSON, and a score for the whole table."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, ClassVar, Generic, TypeVar

from foresight.episode import DROPPED, Episode, Instance
from foresight.errors import UserError
from foresight.games.base import Game, Script
from foresight.games.gamabench.params import TableSettings
from foresight.games.prompts import templates
from foresight.io import Record, Section

P = TypeVar("P", bound=Section)
R = TypeVar("R")


def _ideal(game: "TableGame[Any, Any]", role: str, rng: Random) -> str:
    return game.say(role, game.ideal(role))


def _at_random(game: "TableGame[Any, Any]", role: str, rng: Random) -> str:
    return game.say(role, game.random_move(role, rng))


class TableGame(Game[TableSettings], Generic[P, R]):
    """A table of equal seats plays one GAMABench game. P is its parameters, and R one round as it is scored.

    An instance can have `params` of its own, and `tries`: how often a seat is asked before a random move is played for
    it. Without `tries`, it is asked once, and that move earns it the worst reward.
    """

    section = "gamabench"
    Settings = TableSettings
    decay = 0.9
    scripts: ClassVar[Mapping[str, Script]] = {"ideal": _ideal, "random": _at_random}
    Round: ClassVar[Any]  # R, for checking saved games

    def __init__(self, data: Record, settings: TableSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        self.params: P = self.params_for(settings, data.get("params", {}))
        self.check()
        self.rounds: list[R] = []
        self._tries: int | None = data.get("tries")
        self._failures: Counter[str] = Counter()
        self._forfeited: set[str] = set()
        self._last_seen: dict[str, str] = {}
        for role in self.roles:
            self.show(role, "\n".join(filter(None, [settings.persona, self.rules(role)])))
        self.open_round()

    @property
    def reply_tokens(self) -> int:
        return (512 if self.settings.chain_of_thought else 48) + 6 * len(self.roles)

    @property
    def worst(self) -> float:
        """Return the lowest payoff of a round, which is what a forfeit earns."""
        return 0.0

    def coming_round(self) -> int:
        return len(self.rounds) + 1

    def seat(self, role: str) -> int:
        """Return the role's place at the table, counted from 0."""
        return self.roles.index(role)

    def rule(self, name: str) -> str:
        """Return a text of configs/prompts/gamabench.yaml, filled in for this table."""
        return templates("gamabench")[name].format(p=self.params, players=len(self.roles), rounds=self.settings.rounds)

    def reply_format(self, role: str, value: str) -> str:
        """Return the sentence that asks the seat for JSON, with `value` standing for the move."""
        reasons = '"explanation": "<your reasoning, step by step>", ' * self.settings.chain_of_thought
        return f'Reply in JSON only: {{{reasons}"{self.key(role)}": {value}}}'

    def say(self, role: str, move: Any) -> str:
        """Write a move as the JSON reply that makes it."""
        return json.dumps({self.key(role): move})

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        return [] if pieces or self.settings.chain_of_thought else [self.say(role, move) for move in self.moves(role)]

    def random_move(self, role: str, rng: Random) -> Any:
        """Draw one of the seat's legal moves."""
        return rng.choice(self.moves(role))

    def observe(self, role: str) -> str:
        self._last_seen[role] = super().observe(role)
        return self._last_seen[role]

    def resolve(self, role: str, text: str) -> None:
        self._play(role, self.parse(role, text))

    def forfeit(self, role: str) -> None:
        self._failures[role] += 1
        if self._failures[role] < (self._tries or 1):
            self.kept = DROPPED
            self.show(role, self._last_seen.get(role, ""))
            return
        if self._tries is None:
            self._forfeited.add(role)
        self._play(role, self.random_move(role, self.rng))

    def _play(self, role: str, move: Any) -> None:
        self._failures[role] = 0
        self.kept = self.say(role, move)
        self.make(role, move)

    def pay(self, rewards: Mapping[str, float]) -> None:
        super().pay({role: self.worst if role in self._forfeited else reward for role, reward in rewards.items()})
        self._forfeited.clear()

    def end(self) -> None:
        """Finish the game, and give the table its score."""
        self.outcome = "finished"
        self.table_score = self.rate(self.params, len(self.roles), self.rounds)

    def check(self) -> None:
        """Raise ValueError if the parameters do not suit the number of players."""

    @abstractmethod
    def rules(self, role: str) -> str:
        """Return the rules as this seat is told them."""

    @abstractmethod
    def open_round(self) -> None:
        """Ask the seats that are to move."""

    @abstractmethod
    def key(self, role: str) -> str:
        """Return the name of the JSON field that the seat is to fill now."""

    @abstractmethod
    def moves(self, role: str) -> Sequence[Any]:
        """List the moves that the seat may make now."""

    @abstractmethod
    def parse(self, role: str, text: str) -> Any:
        """Read the seat's move out of its reply, or raise UnusableReply."""

    @abstractmethod
    def make(self, role: str, move: Any) -> None:
        """Play a legal move, and settle the round if that completes it."""

    @abstractmethod
    def ideal(self, role: str) -> Any:
        """Return the seat's move in a play with the highest score."""

    @classmethod
    @abstractmethod
    def rate(cls, params: P, players: int, rounds: Sequence[R]) -> float:
        """Return the benchmark's score. It also takes the illegal moves that some saved games hold."""

    @classmethod
    def params_for(cls, settings: TableSettings, changes: Record) -> P:
        """Return this game's parameters from the settings, with an instance's `changes` over them."""
        params = getattr(settings, cls.name.lower())
        return params.model_validate(dict(params) | changes)

    @classmethod
    def roles_for(cls, settings: TableSettings) -> tuple[str, ...]:
        return tuple(f"player_{n}" for n in range(1, settings.players + 1))

    @classmethod
    def instances(cls, settings: TableSettings, split: str, count: int, rng: Random) -> list[Instance]:
        try:
            cls({}, settings, 0)
        except ValueError as error:
            raise UserError(f"gamabench.{cls.name.lower()}: {error}.") from error
        return super().instances(settings, split, count, rng)

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        return {} if episode.table_score is None else {"score": episode.table_score}
