"""Games in which all seats move at once, round after round."""

from typing import Any

from foresight.games.base import Game, S
from foresight.io import Record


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
