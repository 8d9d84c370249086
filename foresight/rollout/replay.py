"""Put given utterances through a game's rules."""

from collections.abc import Iterable
from typing import Any

from foresight.episode import ONGOING, Episode, Instance, Seat, Turn
from foresight.games import Game
from foresight.io import Record
from foresight.rollout.players.base import Reply


def take_turn(game: Game[Any], role: str, observation: str, reply: Reply) -> Turn:
    """Plays one reply in the game, and returns the turn that records it."""
    simultaneous, text = game.simultaneous, _storable(reply.text)
    valid = game.act(role, text)
    return Turn(
        role=role,
        round=game.round,
        observation=observation,
        text=text,
        simultaneous=simultaneous,
        invalid=not valid,
        cut_off=reply.cut_off,
        kept=None if game.kept == text and valid else game.kept,
        tokens=reply.tokens,
    )


def episode_of(game: Game[Any], name: str, of: Instance, seed: int, seats: list[Seat], turns: list[Turn]) -> Episode:
    """Returns the record of a game as it stands."""
    result: Record = {"payoffs": game.payoffs, "outcome": game.outcome or ONGOING, "table_score": game.table_score}
    return Episode(id=name, instance=of, seed=seed, seats=seats, turns=turns, **result)


def _storable(text: str) -> str:
    """Half an emoji has no form in UTF-8, so it becomes the replacement character."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def replay(game: Game[Any], history: Iterable[tuple[str, str]]) -> list[Turn]:
    """Plays (role, text) pairs until the game ends. Raises ValueError if a role speaks out of turn."""
    turns: list[Turn] = []
    for role, text in history:
        if game.outcome:
            break
        if role not in game.roles:
            role = {name.casefold(): name for name in game.roles}.get(role.casefold(), role)
        if role not in game.to_move():
            raise ValueError(f"message {len(turns) + 1} should be the {game.to_move()[0]}'s, not {role!r}")
        turns.append(take_turn(game, role, game.observe(role), Reply(text)))
    return turns
