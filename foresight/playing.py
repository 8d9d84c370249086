"""`play`: games between any players, outside a run."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from foresight.config.schema import Config
from foresight.episode import Episode, Instance
from foresight.errors import UserError, suggest
from foresight.evaluation.panel import held_out_games
from foresight.experiment import Checkpoint
from foresight.games import SPLITS, FixedPlayer, Game, Script, Task
from foresight.games.finder import TaskSpec
from foresight.records.lineage import lineage_of
from foresight.resolve.choices import Choices
from foresight.resolve.presets import NO_PRESET
from foresight.resolve.storing import among, as_played
from foresight.rollout import play as rollout
from foresight.rollout.players.base import Ask, Player
from foresight.rollout.players.find import PlayerSource, find_player, looking_ahead
from foresight.rollout.players.lookahead import draw_replies
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.replay import episode_of, replay, take_turn
from foresight.runtime import short_name
from foresight.runtime.library_call import library_call
from foresight.seeds import derive_seed

Anyone = str | Script | type | Checkpoint
"""A player as `--seat` names it, a function `(game, role, rng) -> text` or a class of them, or a checkpoint."""
Seating = Anyone | Sequence[Anyone] | Mapping[str, Anyone]
_Seated = Anyone | FixedPlayer


def play(
    task: TaskSpec,
    players: Seating,
    games: int = 1,
    settings: Mapping[str, Any] | None = None,
    preset: str = NO_PRESET,
    split: str = "validation",
    seed: int = 0,
    start: Episode | None = None,
) -> list[Episode]:
    """Plays games of a task, and returns their episodes. Nothing is written.

    `players` is one player for every seat, a list in the order of the roles, or a dict by role. Models sample at
    `eval.temperature`. A checkpoint plays as it was trained, and the first one brings its game settings along.
    With `start`, such as `episode.before(2)`, every game goes on from there.
    """
    if split not in SPLITS:
        raise UserError(f"There is no split {split!r}. {suggest(split, SPLITS)}")
    if games < 1:
        raise UserError(f"`games` must be 1 or more, not {games}.")
    with library_call():
        choices = Choices(task, preset=preset).with_overrides(dict(settings or {}))
        return play_games(choices, players, games, split, seed, start)


def replies(
    task: TaskSpec,
    player: Anyone,
    start: Episode,
    count: int = 4,
    settings: Mapping[str, Any] | None = None,
    preset: str = NO_PRESET,
    seed: int = 0,
) -> list[Episode]:
    """Asks a player for `count` replies in the seat that is to move, and returns `start` with each as its last turn."""
    if count < 1:
        raise UserError(f"`count` must be 1 or more, not {count}.")
    with library_call():
        choices = Choices(task, preset=preset).with_overrides(dict(settings or {}))
        config, found = _as_trained(choices, player if isinstance(player, Checkpoint) else None).resolve()
        games, turns = [_resumed(found, start) for _ in range(count)], start.as_text().turns
        if games[0].outcome:
            raise UserError("That game has ended. Give it as it stood earlier, as in episode.before(2).")
        role = games[0].to_move()[0]
        (observation,), past = {game.observe(role) for game in games}, [turn for turn in turns if turn.role == role]
        ask = Ask(start.id, games[0], role, observation, derive_seed(start.seed, len(turns), seed), past)
        (drawn,) = draw_replies(_load(player, found, config, choices), [ask], count)
        new = [take_turn(game, role, observation, reply) for game, reply in zip(games, drawn, strict=True)]
        about = start.id, start.instance, start.seed, start.seats
        return [episode_of(game, *about, [*turns, turn]).as_text() for game, turn in zip(games, new, strict=True)]


def play_games(
    choices: Choices, players: Seating, games: int, split: str, seed: int, start: Episode | None = None
) -> list[Episode]:
    """Does what `play` does, for a command that has its settings already."""
    listed = players if isinstance(players, Sequence) else [players]
    given = players.values() if isinstance(players, Mapping) else listed
    first = next((one for one in given if isinstance(one, Checkpoint)), None)
    config, found = _as_trained(choices, first).resolve()
    seatings = {game: _seating(found, game, players) for game in found.settings}
    known = {role for seating in seatings.values() for role in seating}
    for role in players.keys() - known if isinstance(players, Mapping) else ():
        raise UserError(f"{found.name} has no role {role!r}. {suggest(role, sorted(known))}")
    named, tables = _named(seatings)
    if start:
        _resumed(found, start)
        match = rollout.Match("", start.instance, start.seed, tables[start.instance.game], None, start.as_text().turns)
        matches = [replace(match, id=f"{start.id}@{len(start.turns)}.{seed}.{n}") for n in range(games)]
    else:
        boards = enumerate(_boards(found, games, split, seed))
        matches = [rollout.Match(str(n), one, game_seed, tables[one.game]) for n, (one, game_seed) in boards]
    loaded = {name: _load(player, found, config, choices) for name, player in named.items()}
    episodes = rollout.play(found, matches, loaded, config.runtime.parallel_games)
    return [episode.as_text() for episode in episodes] if start else episodes  # these players drew only a part


def _boards(task: Task, games: int, split: str, seed: int) -> list[tuple[Instance, int]]:
    rng = Random(derive_seed(seed, "instances"))
    instances = [one for game in task.games for one in game.instances(task.settings[game.name], split, games, rng)]
    if not instances:
        raise UserError(f"{task.name} has no instance for the {split} split.")
    return held_out_games(task, instances, games, seed)[:games]


def _resumed(task: Task, start: Episode) -> Game[Any]:
    """Sets the game up as `start` left it, and refuses settings under which its seats would have seen other things."""
    if start.instance.game not in task.settings:
        raise UserError(f"`start` is a game of {start.instance.game}, and not of {task.name}.")
    game = task.start(start.instance, start.seed)
    for turn in start.turns:
        if turn.role not in game.to_move() or replay(game, [(turn.role, turn.text)])[0].observation != turn.observation:
            raise UserError("`start` was played under other settings. Give the same `preset` and `settings` again.")
    return game


def _as_trained(choices: Choices, checkpoint: Checkpoint | None) -> Choices:
    if checkpoint is None or not (lineage := lineage_of(checkpoint.path)):
        return choices
    task = choices.resolve()[1]
    own = ["chat", *(game.section for game in task.games)] if lineage.task == task.folder else ["chat.thinking"]
    return as_played(choices, checkpoint.path, among(*own, "runtime.four_bit"))


def _seating(task: Task, game: str, players: Seating) -> dict[str, _Seated]:
    roles, fixed = task.roles(game), task.fixed_players(game)
    if isinstance(players, Mapping):
        given = dict(players)
    elif isinstance(players, Sequence) and not isinstance(players, str):
        given = dict(zip(roles, players, strict=True)) if len(players) == len(roles) else {}
    else:
        given = dict.fromkeys(roles, players)
    if not given.keys() >= set(roles):
        raise UserError(f"{game} needs a player for each of its roles: {', '.join(roles)}.")
    return {role: given[role] if role in given else fixed[role] for role in task.all_roles(game)}


def _named(seatings: Mapping[str, Mapping[str, _Seated]]) -> tuple[dict[str, _Seated], dict[str, dict[str, str]]]:
    """Returns the players by name, and each game's seating by those names. Namesakes are numbered."""
    named: dict[str, _Seated] = {}

    def enter(player: _Seated) -> str:
        numbered = (_name(player) + f"-{n}" * (n > 1) for n in itertools.count(1))
        return next(name for name in numbered if named.setdefault(name, player) == player)

    tables = {game: {role: enter(player) for role, player in seating.items()} for game, seating in seatings.items()}
    return named, tables


def _name(player: _Seated) -> str:
    if isinstance(player, Checkpoint | FixedPlayer):
        return player.name
    return FixedPlayer(player).name if isinstance(player, str) else short_name(player)


def _load(player: _Seated, task: Task, config: Config, choices: Choices) -> Player:
    temperature = config.eval.temperature
    if isinstance(player, FixedPlayer):
        temperature = temperature if player.temperature is None else player.temperature
        player = player.player
    if isinstance(player, Checkpoint):
        from foresight.models.loading import Policy
        from foresight.rollout.players.model import load_player

        policy, config = Policy(player.base, player.path), _as_trained(choices, player).resolve()[0]
        source = PlayerSource(player.path.name, "model", partial(load_player, player.name, policy, config=config))
        with library_call(player.trust_remote_code):
            return (looking_ahead(source, config) if player.lookahead else source).load(temperature)
    if not isinstance(player, str):
        return ScriptedPlayer(short_name(player), player)
    return find_player(player, task, config).load(temperature)
