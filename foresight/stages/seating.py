"""From a player's name, as a user writes it, to something that can take a seat."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from foresight.algorithms.registry import ALGORITHMS
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.base import FixedPlayer
from foresight.io import read_json
from foresight.io.files import Record
from foresight.io.manifest import Input, hash_input, read_manifest
from foresight.models.source import ADAPTER_CONFIG, TINY, Source, find_source, is_adapter
from foresight.rollout.players.base import Player
from foresight.rollout.players.endpoint import ENDPOINT, Endpoint, EndpointPlayer
from foresight.rollout.players.human import HUMAN, HumanPlayer
from foresight.rollout.players.langchain import LANGCHAIN, LangChainPlayer
from foresight.rollout.players.scripted import ScriptedPlayer, find_script
from foresight.stages.base import Stage
from foresight.stages.checkpoints import existing_checkpoint, finished_checkpoints
from foresight.stages.inputs import game_code, game_files, game_settings
from foresight.stages.run import PlannedCheckpoint, Run


@dataclass(frozen=True)
class PlayerSource:
    """This is a player that has been found and checked, and can be loaded when it is needed."""

    name: str
    load: Callable[[float], Player]  # given the temperature
    weights: Mapping[str, Path] = field(default_factory=dict)  # for the manifest
    needs: Sequence[Stage] = ()


def fixed_player_sources(task: Task, config: Config, run: Run | None) -> dict[FixedPlayer, PlayerSource]:
    """Finds each player that has a fixed seat in the task."""
    seated = {fixed: task.only([game]) for game in task.settings for fixed in task.fixed_players(game).values()}
    return {fixed: find_player(fixed.player, own_game, config, run) for fixed, own_game in seated.items()}


def load_players(sources: Mapping[FixedPlayer, PlayerSource], temperature: float) -> dict[str, Player]:
    """Loads the players, at this temperature unless they have their own."""
    return {
        g.name: source.load(temperature if g.temperature is None else g.temperature) for g, source in sources.items()
    }


def player_weights(sources: Mapping[FixedPlayer, PlayerSource]) -> dict[str, Path]:
    """Returns the players' local weights, as a stage's inputs."""
    return {f"{source.name}'s {part}": path for source in sources.values() for part, path in source.weights.items()}


def load_fixed_players(run: Run, temperature: float) -> dict[str, Player]:
    """Loads each player that has a fixed seat in the run's task."""
    return load_players(fixed_player_sources(run.task, run.config, run), temperature)


def seats_a_person(task: Task) -> bool:
    """Tells whether a seat is played at the terminal, which only one process can read."""
    return any(fixed.player == HUMAN for game in task.settings for fixed in task.fixed_players(game).values())


def seat_settings(task: Task, config: Config) -> Record:
    """Says who has the fixed seats, without any endpoint's address."""
    seated = [(role, fixed) for game in task.settings for role, fixed in task.fixed_players(game).items()]
    limit = (
        config.pick("endpoint.reply_tokens") if any(fixed.player.startswith(ENDPOINT) for _, fixed in seated) else {}
    )
    return {"seats": list(dict.fromkeys(f"{role}={fixed.name}" for role, fixed in seated))} | limit


def table_settings(run: Run) -> Record:
    """Returns the settings that decide the games and who sits in them."""
    return game_settings(run.config, run.task) | seat_settings(run.task, run.config)


def table_inputs(run: Run) -> dict[str, Input]:
    """Returns the files, code and weights that decide the games and who sits in them."""
    return game_files(run.task) | game_code(run.task) | player_weights(fixed_player_sources(run.task, run.config, run))


def find_player(spec: str, task: Task, config: Config, run: Run | None) -> PlayerSource:
    """Finds a person, a script, an endpoint, a LangChain model, one of the run's checkpoints, or another model."""
    from foresight.models.checks import skeleton
    from foresight.models.loading import Policy
    from foresight.rollout.players.model import ModelPlayer

    if spec == HUMAN:
        return PlayerSource(spec, lambda _: HumanPlayer())
    if spec.startswith(LANGCHAIN):
        player = LangChainPlayer.load(spec, config.endpoint.concurrency)
        return PlayerSource(spec, lambda _: player)
    if spec.startswith(ENDPOINT):
        return endpoint_source(spec, config)
    script = find_script(task.games, spec)
    checkpoints = ("base", "sft", *ALGORITHMS, *finished_checkpoints(run)) if run else ()
    if run and script != spec and (spec in checkpoints or is_adapter(Path(spec))):
        return checkpoint_source(run, spec)
    if script and (script == spec or not Path(spec).is_dir()):  # in another letter case, a model's folder comes first
        return PlayerSource(script, lambda _: ScriptedPlayer(script))
    source = find_source(spec)
    if not source.location:
        raise UserError("To seat another tiny, give the folder of one that exists.")
    skeleton(source)
    weights = {"base model": Path(source.location)} if Path(source.location).is_dir() else {}
    return PlayerSource(
        source.name, lambda t: ModelPlayer.load(spec, Policy(source), t, config.chat, config.runtime), weights
    )


def endpoint_source(spec: str, config: Config) -> PlayerSource:
    """Checks an endpoint's address and key, without calling it."""
    endpoint = Endpoint.parse(spec)
    endpoint.key(config.endpoint)
    limit = config.chat.reply_tokens
    return PlayerSource(endpoint.name, lambda t: EndpointPlayer(endpoint, config.endpoint, t, limit))


def checkpoint_source(run: Run, wanted: str) -> PlayerSource:
    """Finds a checkpoint that exists, from this task or another."""
    if run.base_stage and (other_tiny := tiny_beside(Path(wanted))):
        run = replace(run, base=other_tiny, base_stage=None)
    checkpoint = existing_checkpoint(run, wanted)
    if checkpoint is None:
        others = [str(path.parent) for path in sorted(run.folder.parent.glob(f"*/{wanted}/manifest.json"))]
        raise UserError(
            f"{run.folder} has no finished {wanted}. Train it first, or give the folder of a checkpoint from another "
            f"task{': ' + ' or '.join(others) if others else '.'}"
        )
    needs = [run.base_stage] if run.base_stage else []
    name, weights = _name_of(run, checkpoint), run.weights({"policy": checkpoint})
    return PlayerSource(name, lambda temperature: run.player(name, checkpoint, temperature), weights, needs)


def tiny_beside(checkpoint: Path) -> Source | None:
    """Each task makes its own tiny, so a checkpoint from another task brings its base along."""
    parents = checkpoint.resolve().parents[:2] if checkpoint.is_dir() else ()
    bases = [
        path.parent for parent in parents for path in sorted(parent.glob("base*/config.json"), key=lambda p: p.parent)
    ]
    made_on = getattr(read_manifest(checkpoint), "model", None) if bases else None
    fitting = [folder for folder in bases if made_on and getattr(read_manifest(folder), "model", None) == made_on]
    base = next(iter(fitting or (folder for folder in bases if folder.name == "base")), None)
    if base is None:
        return None
    trained_on = (
        read_json(checkpoint / ADAPTER_CONFIG).get("base_model_name_or_path") if is_adapter(checkpoint) else None
    )
    return Source(TINY, str(base), trained_on or TINY)


def _name_of(run: Run, checkpoint: PlannedCheckpoint) -> str:
    if checkpoint.folder is None:
        return "base"
    folder, home = checkpoint.folder.resolve(), run.folder.resolve()
    for parent in (home, home.parent):
        if folder.is_relative_to(parent):
            return "-".join(folder.relative_to(parent).parts)
    return f"{folder.name}-{hash_input(folder)[:8]}"
