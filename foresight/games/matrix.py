"""Repeated two-player matrix games, played in words. The payoffs are in configs/matrix_games.yaml."""

import itertools
from collections.abc import Sequence
from functools import partial
from random import Random
from statistics import fmean
from typing import ClassVar

from pydantic import PositiveInt

from foresight.episode import Episode, Instance, Payoff
from foresight.errors import UserError
from foresight.games.base import FORFEIT, Script, SimultaneousGame, UnusableReply
from foresight.games.listed import as_options, random_legal, stated
from foresight.games.prompts import Worded, teller
from foresight.io import Record, read_yaml, setting, shipped

Payoffs = list[list[tuple[float, float]]]


class MatrixSettings(Worded):
    """Settings of every matrix game."""

    rounds: PositiveInt = setting(8, "A matrix game lasts this many rounds.")
    payoffs: Payoffs | None = setting(None, "A table in place of the game's own in configs/matrix_games.yaml.")


class MatrixGame(SimultaneousGame[MatrixSettings]):
    """Two seats name a move at the same time, round after round, and a table of payoffs pays each round."""

    section = "matrix"
    Settings = MatrixSettings
    roles = ("first", "second")
    decay = 0.9
    moves: ClassVar[tuple[str, ...]]
    usual_payoffs: ClassVar[Payoffs]

    def __init__(self, data: Record, settings: MatrixSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        self.table = self.table_for(settings)
        self.played: list[dict[str, str]] = []
        self._tell = teller(self, "matrix", rounds=settings.rounds, moves=" or ".join(self.moves))
        for role in self.roles:
            pairs = itertools.product(self.moves, self.moves)
            cells = [f"{mine} against {theirs}: {self.gain(role, mine, theirs):g}" for mine, theirs in pairs]
            self._tell(role, "start", payoffs="; ".join(cells), payoff_lines="\n".join(cells))

    @property
    def reply_tokens(self) -> int:
        return 16

    def other(self, role: str) -> str:
        """Return the role of this seat's opponent."""
        return self.roles[1 - self.roles.index(role)]

    def gain(self, role: str, mine: str, theirs: str) -> float:
        """Return the seat's payoff for one round in which it plays `mine` and its opponent plays `theirs`."""
        i, j = self.moves.index(mine), self.moves.index(theirs)
        return self.table[i][j][0] if role == self.roles[0] else self.table[j][i][1]

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        return () if pieces else self.moves

    def coming_round(self) -> int:
        return len(self.played) + 1

    def resolve(self, role: str, text: str) -> None:
        move = self._move_in(text)
        if move is None:
            raise UnusableReply
        self._make(role, move)

    def forfeit(self, role: str) -> None:
        self._make(role, None)

    def _make(self, role: str, move: str | None) -> None:
        made = self.seal(role, move)
        if made is None:
            return
        if None in made.values():
            self._pay_out_forfeit({role for role in made if made[role] is None})
            return
        self.played.append(made)
        self.pay({role: self.gain(role, made[role], made[self.other(role)]) for role in self.roles})
        if self.round == self.settings.rounds:
            self.outcome = "finished"
            for role in self.roles:
                self.relay("other", role, made[self.other(role)])
            return
        for role in self.roles:
            self._tell(role, "news", move=made[self.other(role)], number=self.round + 1)

    def _pay_out_forfeit(self, silent: set[str]) -> None:
        """For each round left, a silent seat gets its worst payoff. The other wins it, or gets what it is sure of."""
        self.outcome = FORFEIT
        for role in self.roles:
            gains = [[self.gain(role, mine, theirs) for theirs in self.moves] for mine in self.moves]
            gain = min(map(min, gains)) if role in silent else max(map(max if self.zero_sum else min, gains))
            rounds_left = range(self.round, self.settings.rounds + 1)
            self.payoffs += [Payoff(role=role, round=number, reward=gain) for number in rounds_left]

    @classmethod
    def _move_in(cls, text: str) -> str | None:
        named = stated(text, as_options(cls.moves))
        return named.pop() if len(named) == 1 else None

    @classmethod
    def table_for(cls, settings: MatrixSettings) -> Payoffs:
        """Return the payoffs in force, or raise a UserError if those in the settings do not suit the game."""
        table, size = settings.payoffs or cls.usual_payoffs, len(cls.moves)
        if [len(row) for row in table] != [size] * size:
            raise UserError(f"matrix.payoffs must have {size} rows of {size} pairs for {cls.name}.")
        if (cls.symmetric and not _is_symmetric(table)) or (cls.zero_sum and not _is_zero_sum(table)):
            kind = " and ".join(["symmetric"] * cls.symmetric + ["zero-sum"] * cls.zero_sum)
            raise UserError(f"matrix.payoffs must be {kind}, as {cls.name} is.")
        return table

    @classmethod
    def instances(cls, settings: MatrixSettings, split: str, count: int, rng: Random) -> list[Instance]:
        cls.table_for(settings)
        return super().instances(settings, split, count, rng)

    @classmethod
    def from_record(cls, record: Record, settings: MatrixSettings) -> tuple[Instance, MatrixSettings]:
        return Instance(game=cls.name, key="imported", data={"number": 0}), settings

    @classmethod
    def panel(cls) -> list[str]:
        return list(cls.scripts)

    @classmethod
    def score(cls, episode: Episode, role: str) -> float:
        """Return the seat's mean payoff per round."""
        return fmean(payoff.reward for payoff in episode.payoffs if payoff.role == role)

    @classmethod
    def measures(cls, episode: Episode, role: str) -> dict[str, float]:
        return {cls.moves[0]: fmean(cls._move_in(turn.text) == cls.moves[0] for turn in episode.turns_of(role))}


def _is_symmetric(table: Payoffs) -> bool:
    return all(cell[0] == table[j][i][1] for i, row in enumerate(table) for j, cell in enumerate(row))


def _is_zero_sum(table: Payoffs) -> bool:
    return not any(sum(cell) for row in table for cell in row)


def _always(move: str, game: MatrixGame, role: str, rng: Random) -> str:
    return move


def _tit_for_tat(game: MatrixGame, role: str, rng: Random) -> str:
    return game.played[-1][game.other(role)] if game.played else game.moves[0]


def _grim(game: MatrixGame, role: str, rng: Random) -> str:
    crossed = any(moves[game.other(role)] != game.moves[0] for moves in game.played)
    return game.moves[-1 if crossed else 0]


def _define(name: str, moves: list[str], payoffs: Payoffs) -> type[MatrixGame]:
    always: dict[str, Script] = {f"always-{move}": partial(_always, move) for move in moves}
    facts = {
        "name": name,
        "moves": tuple(moves),
        "usual_payoffs": payoffs,
        "symmetric": _is_symmetric(payoffs),
        "zero_sum": _is_zero_sum(payoffs),
        "scripts": {"random": random_legal, **always, "tit-for-tat": _tit_for_tat, "grim": _grim},
    }
    return type(name, (MatrixGame,), facts | {"__module__": __name__})


MATRIX_GAMES = [_define(name, **facts) for name, facts in read_yaml(shipped("configs/matrix_games.yaml")).items()]
