"""What makes a text game of any turn-based game with numbered actions."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from foresight.config.settings import BoardSettings
from foresight.games.base import Game, Script
from foresight.games.listed import pick, random_legal
from foresight.io import Record


@dataclass(frozen=True)
class Position:
    """The state of the game as the seat to move may know it."""

    seat: int
    view: str
    moves: Mapping[int, Sequence[str]]  # each legal action's name, then other ways to write it


class BoardGame(Game[BoardSettings]):
    """A turn-based game with numbered actions is played in text, by showing each position and its legal moves."""

    section = "board"
    Settings = BoardSettings
    scripts: ClassVar[Mapping[str, Script]] = {"random": random_legal}

    def __init__(self, data: Record, settings: BoardSettings, seed: int) -> None:
        super().__init__(data, settings, seed)
        for seat, role in enumerate(self.roles):
            self.show(role, f"{self.rules(seat)} Reply with exactly one of the legal moves.")
        self._position: Position | None = None
        self._open(self.begin(data))

    @property
    def reply_tokens(self) -> int:
        return 48

    def to_move(self) -> tuple[str, ...]:
        return (self.roles[self._position.seat],) if self._position and not self.outcome else ()

    def coming_round(self) -> int:
        """A seat's nth move is in round n, unless the game is further on already."""
        (role,) = self.to_move()
        return max(self.round, 1 + sum(speaker == role for speaker, _ in self.history))

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        return [names[0] for names in self._position.moves.values()] if self._position and not pieces else ()

    def resolve(self, role: str, text: str) -> None:
        assert self._position
        self._open(self.step(pick(text, {name: n for n, names in self._position.moves.items() for name in names})))

    def pay_seats(self, rewards: Sequence[float]) -> None:
        """Pay the rewards, which are in seat order, unless all of them are 0."""
        if any(rewards):
            self.pay(dict(zip(self.roles, map(float, rewards), strict=True)))

    def _open(self, position: Position | None) -> None:
        self._position = position
        if position is None or len(self.history) == self.settings.max_moves:
            self.finish("limit" if position else "finished", {} if self.payoffs else dict.fromkeys(self.roles, 0.0))
        else:
            role = self.roles[position.seat]
            self.show(role, f"{position.view}\nLegal moves: {'; '.join(self.legal(role, ()))}")

    @abstractmethod
    def rules(self, seat: int) -> str:
        """Return the rules as this seat is told them."""

    @abstractmethod
    def begin(self, data: Record) -> Position | None:
        """Set the game up, and return its first position, or None if it is over already."""

    @abstractmethod
    def step(self, action: int) -> Position | None:
        """Play the action and pay what it earned. Return the next position, or None if the game is over."""
