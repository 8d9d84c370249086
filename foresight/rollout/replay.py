"""Put given utterances through a game's rules."""

from collections.abc import Iterable
from typing import Any

from foresight.episode import Turn
from foresight.games.base import Game


def replay(game: Game[Any], history: Iterable[tuple[str, str]]) -> list[Turn]:
    """Plays (role, text) pairs until the game ends. Raises ValueError if a role speaks out of turn."""
    turns: list[Turn] = []
    for role, text in history:
        if game.outcome:
            break
        if role not in game.to_move():
            raise ValueError(f"message {len(turns) + 1} should be the {game.to_move()[0]}'s, not {role!r}")
        seen, simultaneous = game.observe(role), game.simultaneous
        valid = game.act(role, text)
        turns.append(
            Turn(role=role, round=game.round, observation=seen, text=text, simultaneous=simultaneous, invalid=not valid)
        )
    return turns
