"""Games in which all seats move at once, round after round."""

from abc import abstractmethod
from typing import Generic, TypeVar

from foresight.files import Record
from foresight.games.base import Game, S

M = TypeVar("M")


class SimultaneousGame(Game[S], Generic[S, M]):
    """Moves are sealed until the last seat has made its own, so none can leak."""

    def __init__(self, data: Record, settings: S, seed: int) -> None:
        super().__init__(data, settings, seed)
        self.played: list[dict[str, M | None]] = []  # the finished rounds; None is a forfeit
        self._sealed: dict[str, M | None] = {}

    @property
    def simultaneous(self) -> bool:
        return True

    def to_move(self) -> tuple[str, ...]:
        return () if self.outcome else tuple(role for role in self.roles if role not in self._sealed)

    def coming_round(self) -> int:
        return len(self.played) + 1

    def resolve(self, role: str, text: str) -> None:
        self.seal(role, self.parse(role, text))

    def forfeit(self, role: str) -> None:
        self.seal(role, None)

    def seal(self, role: str, move: M | None) -> None:
        self._sealed[role] = move
        if len(self._sealed) == len(self.roles):
            self.played.append({role: self._sealed.pop(role) for role in self.roles})
            self.settle(self.played[-1])

    @abstractmethod
    def parse(self, role: str, text: str) -> M:
        """Raises UnusableReply if the text is no move."""

    @abstractmethod
    def settle(self, moves: dict[str, M | None]) -> None:
        """Pay for the round, then tell the seats or finish the game."""
