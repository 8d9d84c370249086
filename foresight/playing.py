"""`play`: games between any players, outside a run."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from foresight.config.loading import NO_PRESET, Choices
from foresight.config.schema import Config
from foresight.episode import Episode
from foresight.errors import UserError, suggest
from foresight.evaluation.panel import held_out_games
from foresight.experiment import Checkpoint
from foresight.games import Task
from foresight.games.base import SPLITS, FixedPlayer, Script
from foresight.games.finder import TaskSpec
from foresight.rollout import play as rollout
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import DEFAULT_SCRIPT, FunctionPlayer, ScriptedPlayer
from foresight.runtime.library_call import library_call
from foresight.runtime.plugins import load_function, short_name
from foresight.seeds import derive_seed

Anyone = str | Script | Checkpoint
"""A player as `--seat` names it, a function `(game, role, rng) -> text`, or a checkpoint."""


def play(
    task: TaskSpec,
    players: Anyone | Sequence[Anyone] | Mapping[str, Anyone],
    games: int = 1,
    settings: Mapping[str, Any] | None = None,
    preset: str = NO_PRESET,
    split: str = "validation",
    seed: int = 0,
) -> list[Episode]:
    """Plays games of a task, and returns their episodes. Nothing is written.

    `players` is one player for every seat, a list in the order of the roles, or a dict by role. Models sample at
    `eval.temperature`. To play a checkpoint on the boards that it was trained for, give its `preset` and `settings`.
    """
    if split not in SPLITS:
        raise UserError(f"There is no split {split!r}. {suggest(split, SPLITS)}")
    with library_call():
        config, found = Choices(task, preset=preset).with_overrides(dict(settings or {})).resolve()
        seatings = {game: _seating(found, game, players) for game in found.settings}
        named = {_name(player): player for seating in seatings.values() for player in seating.values()}
        if any(named[_name(player)] != player for seating in seatings.values() for player in seating.values()):
            raise UserError("Two different players have the same name. Write functions with `def`, not `lambda`.")
        rng = Random(derive_seed(seed, "instances"))
        instances = [
            one for game in found.games for one in game.instances(found.settings[game.name], split, games, rng)
        ]
        if not instances:
            raise UserError(f"{found.name} has no instance for the {split} split.")
        matches = [
            rollout.Match(str(n), instance, game_seed, {r: _name(p) for r, p in seatings[instance.game].items()})
            for n, (instance, game_seed) in enumerate(held_out_games(found, instances, games, seed)[:games])
        ]
        loaded = {name: _load(player, found, config) for name, player in named.items()}
        return rollout.play(found, matches, loaded, config.runtime.parallel_games)


def _seating(task: Task, game: str, players: Anyone | Sequence[Anyone] | Mapping[str, Anyone]) -> dict[str, Anyone]:
    roles, fixed = task.roles(game), {role: taken.player for role, taken in task.fixed_players(game).items()}
    if isinstance(players, Mapping):
        given = dict(players)
    elif isinstance(players, Sequence) and not isinstance(players, str):
        given = dict(zip(roles, players, strict=True)) if len(players) == len(roles) else {}
    else:
        given = dict.fromkeys(roles, players)
    if not given.keys() >= set(roles):
        raise UserError(f"{game} needs a player for each of its roles: {', '.join(roles)}.")
    return {role: given[role] if role in given else fixed[role] for role in task.all_roles(game)}


def _name(player: Anyone) -> str:
    if isinstance(player, Checkpoint):
        return player.name
    return FixedPlayer(player).name if isinstance(player, str) else short_name(player)


def _load(player: Anyone, task: Task, config: Config) -> Player:
    if isinstance(player, Checkpoint):
        from foresight.models.loading import Policy
        from foresight.rollout.players.model import ModelPlayer

        policy = Policy(player.base, player.path)
        return ModelPlayer.load(player.name, policy, config.eval.temperature, config.chat, config.runtime)
    if not isinstance(player, str):
        return FunctionPlayer(short_name(player), load_function(player, "players", "game", "role", "rng"))
    if any(game.scripts and player in (DEFAULT_SCRIPT, *game.scripts) for game in task.games):
        return ScriptedPlayer(player)  # without loading PyTorch
    from foresight.stages.seating import find_player

    return find_player(player, task, config, None).load(config.eval.temperature)
