"""Scores a game that was saved as its parameters and moves, as the benchmark's authors saved theirs."""

from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from foresight.errors import UserError, describe, suggest
from foresight.games.gamabench import BENCH_GAMES
from foresight.games.gamabench.params import TableSettings
from foresight.io import Record, parse

_BY_NAME = {game.name.lower(): game for game in BENCH_GAMES}


class _Saved(BaseModel):
    game: str
    params: Record = Field(default_factory=dict)
    rounds: list[Any] = Field(min_length=1)


def score_saved(record: Record, settings: TableSettings, place: str) -> float:
    """Return the benchmark's score for a record of `game`, `params` and `rounds`. Errors name it as `place`."""
    saved = parse(_Saved, record, place)
    game = _BY_NAME.get(saved.game.strip().casefold())
    if game is None:
        raise UserError(f"{place}: unknown game {saved.game!r}. {suggest(saved.game, _BY_NAME)}")
    try:
        players = TableSettings(players=saved.params.pop("players", settings.players)).players
        rounds = TypeAdapter(list[game.Round]).validate_python(saved.rounds)  # type: ignore[name-defined]
        if any(isinstance(moves, list) and len(moves) != players for moves in rounds):
            raise ValueError(f"each round needs {players} moves")
        return game.rate(game.params_for(settings, saved.params), players, rounds)
    except ValueError as error:
        raise UserError(f"{place}: {describe(error) if isinstance(error, ValidationError) else error}.") from error
