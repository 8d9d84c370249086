"""What the rollout asks of a player, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from foresight.episode import DROPPED, Sampling, Tokens, Turn, Weighed
from foresight.games import Game


@dataclass(frozen=True)
class Ask:
    seat: str  # names this seat of this game, from turn to turn
    game: Game[Any]
    role: str
    observation: str
    seed: int
    past: Sequence[Turn] = ()  # the seat's own earlier turns

    def messages(self) -> list[dict[str, str]]:
        """The seat's conversation, for a player that keeps none itself."""
        return [*conversation(self.past), {"role": "user", "content": self.observation}]


def conversation(turns: Sequence[Turn]) -> list[dict[str, str]]:
    """One seat's turns as chat messages."""
    kept = [turn for turn in turns if turn.kept != DROPPED]
    lines = (line for turn in kept for line in [("user", turn.observation), ("assistant", turn.kept or turn.text)])
    return [{"role": role, "content": content} for role, content in lines]


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    tokens: Tokens | None = None
    forgot: bool = False
    weighed: Sequence[Weighed] = ()


class Player(ABC):
    name: str
    slots = 0  # how many calls of `answer` a player behind a service takes at once. Any other is asked in batches

    @abstractmethod
    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        """One reply for each ask. The asks come from different seats, so they can be batched."""

    def answer(self, ask: Ask) -> Reply:
        """Returns one reply. If the player has `slots`, several threads call this at once."""
        return self.speak([ask])[0]

    def leave(self, seat: str) -> None:  # noqa: B027 (most players remember nothing)
        """The seat's game is over."""

    def sampling(self, game: Game[Any], role: str) -> Sampling | None:
        """Says how the seat's replies were drawn, if RL could train on their tokens as they are."""
        return None


Players = Mapping[str, Player]  # by name
