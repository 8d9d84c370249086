"""The players with fixed seats in a run's games, which may also be the run's own checkpoints."""

from collections.abc import Mapping
from pathlib import Path

from foresight.algorithms.registry import ALGORITHMS
from foresight.config.schema import Config
from foresight.games import FixedPlayer, Task
from foresight.io import Input, Record, role_folders
from foresight.models.source import is_adapter
from foresight.rollout.players.base import Player
from foresight.rollout.players.endpoint import ENDPOINT
from foresight.rollout.players.find import PlayerSource, find_player
from foresight.rollout.players.lookahead import LOOKAHEAD
from foresight.rollout.players.scripted import HUMAN, find_script
from foresight.stages.common.checkpoints import find_playable, finished_checkpoints
from foresight.stages.common.inputs import game_code, game_files, game_settings
from foresight.stages.common.run import Run


def fixed_player_sources(task: Task, config: Config, run: Run | None) -> dict[FixedPlayer, PlayerSource]:
    """Finds and checks each player that has a fixed seat in the task."""
    seated = {fixed: task.only([game]) for game in task.settings for fixed in task.fixed_players(game).values()}
    return {fixed: find_seated(fixed.player, own_game, config, run) for fixed, own_game in seated.items()}


def find_seated(spec: str, task: Task, config: Config, run: Run | None) -> PlayerSource:
    """Finds and checks a player, which may also be one of the run's checkpoints."""
    checkpoints = ("base", "sft", *ALGORITHMS, *finished_checkpoints(run)) if run else ()
    name = spec.removeprefix(LOOKAHEAD)
    is_checkpoint = name.partition("/")[0] in checkpoints or is_adapter(Path(name)) or role_folders(Path(name))
    if run and name not in (HUMAN, find_script(task.games, name)) and is_checkpoint:
        return find_playable(run, spec).source
    source = find_player(spec, task, config)
    source.check()
    return source


def load_players(sources: Mapping[FixedPlayer, PlayerSource], temperature: float) -> dict[str, Player]:
    """Loads the players, at this temperature unless they have their own."""
    return {f.name: one.load(temperature if f.temperature is None else f.temperature) for f, one in sources.items()}


def player_inputs(sources: Mapping[FixedPlayer, PlayerSource]) -> dict[str, Input]:
    """Returns the players' local files, as a stage's inputs."""
    return {f"{source.name}'s {part}": path for source in sources.values() for part, path in source.inputs.items()}


def load_fixed_players(run: Run, temperature: float) -> dict[str, Player]:
    """Loads each player that has a fixed seat in the run's task."""
    return load_players(fixed_player_sources(run.task, run.config, run), temperature)


def seats_a_person(task: Task) -> bool:
    """Tells whether a seat is played at the terminal, which only one process can read."""
    return any(fixed.player == HUMAN for game in task.settings for fixed in task.fixed_players(game).values())


def seat_settings(task: Task, config: Config) -> Record:
    """Says who has the fixed seats, without any endpoint's address."""
    seated = [(role, fixed) for game in task.settings for role, fixed in task.fixed_players(game).items()]
    paid = any(fixed.player.removeprefix(LOOKAHEAD).startswith(ENDPOINT) for _, fixed in seated)
    limit = config.pick("endpoint.reply_tokens") if paid else {}
    return {"seats": list(dict.fromkeys(f"{role}={fixed.name}" for role, fixed in seated))} | limit


def table_settings(run: Run) -> Record:
    """Returns the settings that decide the games and who sits in them."""
    return game_settings(run.config, run.task) | seat_settings(run.task, run.config)


def table_inputs(run: Run) -> dict[str, Input]:
    """Returns the files, code and weights that decide the games and who sits in them."""
    return game_files(run.task) | game_code(run.task) | player_inputs(fixed_player_sources(run.task, run.config, run))
