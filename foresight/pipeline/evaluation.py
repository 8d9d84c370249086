"""The evaluation stage."""

from collections.abc import Mapping
from pathlib import Path

from foresight.episode import Episode
from foresight.errors import UserError, suggest
from foresight.evaluate.panel import SFT, panel_matches
from foresight.evaluate.results import summarise
from foresight.files import Record, read_json, read_models, write_json, write_models
from foresight.pipeline.config import ALGORITHMS
from foresight.pipeline.data import game_files, game_settings, read_instances
from foresight.pipeline.run import Checkpoint, Run
from foresight.pipeline.selfplay import EPISODES
from foresight.pipeline.sft import sft_stage
from foresight.pipeline.stage import MANIFEST, Stage, read_manifest
from foresight.players.base import Player
from foresight.players.scripted import ScriptedPlayer, script_name
from foresight.rollout.play import play
from foresight.rollout.schedule import LEARNER

RESULTS = "results.json"


def finished_checkpoints(run: Run) -> list[str]:
    """The names of the run's finished SFT and RL stages, SFT first."""
    manifests = {path.parent.name: read_manifest(path.parent) for path in run.folder.glob(f"*/{MANIFEST}")}
    names = [name for name, its in manifests.items() if its and its.finished and its.stage in ("sft", "train")]
    return sorted(names, key=lambda name: (name != SFT, name))


def existing_checkpoint(run: Run, name: str) -> Checkpoint | None:
    """A finished stage, whatever its settings were, or a folder. None for a stage that has yet to run."""
    finished = finished_checkpoints(run)
    if name == "base":
        return Checkpoint()
    if name in finished:
        return run.given(run.folder / name)
    if name == SFT or name in ALGORITHMS:
        return None
    if Path(name).is_dir():
        return run.given(Path(name))
    known = dict.fromkeys(["base", SFT, *ALGORITHMS, *finished])
    raise UserError(f"The checkpoint {name!r} is no folder and no finished stage. {suggest(name, known)}")


def eval_stage(run: Run, checkpoint: Checkpoint, name: str) -> Stage:
    config, settings, task = run.config, run.config.eval, run.task
    checkpoints = {LEARNER: checkpoint}
    if not all(game.cooperative for game in task.games):
        checkpoints[SFT] = existing_checkpoint(run, SFT) or Checkpoint.of(sft_stage(run))
    partners = _partners(run)

    def evaluate(folder: Path, work: Path) -> None:
        matches = panel_matches(task, read_instances(run.data.folder, settings.split), settings, config.seed, True)
        models = {its.folder: its for its in checkpoints.values()}
        loaded = {key: run.player(name, its, settings.temperature) for key, its in models.items()}
        players = {**partners, **{label: loaded[its.folder] for label, its in checkpoints.items()}}
        write_models(folder / EPISODES, run.play(matches, players, work))
        write_json(folder / RESULTS, summarise(read_models(Episode, folder / EPISODES)))

    read = config.pick("eval", "chat") | game_settings(config, task)
    inputs = {"instances": run.data.folder / f"{settings.split}.jsonl"} | game_files(task)
    return run.stage("eval", run.folder / "eval" / name, read, evaluate, checkpoints, inputs)


def _partners(run: Run) -> Mapping[str, Player]:
    names = [script_name(game, run.config.eval.partner) for game in run.task.games]
    return {name: ScriptedPlayer(name) for name in names}


def stage_results(stage: Stage) -> list[Record]:
    return [{"checkpoint": stage.folder.name, **result} for result in read_json(stage.folder / RESULTS)]


def scripted_results(run: Run) -> list[Record]:
    """Each scripted player in a checkpoint's place, on the same games."""
    settings = run.config.eval
    instances = read_instances(run.data.folder, settings.split)
    matches = panel_matches(run.task, instances, settings, run.config.seed, against_sft=False)
    results = []
    for game in run.task.games:
        its_matches = [match for match in matches if match.instance.game == game.name]
        for script in game.scripts:
            episodes = play(run.task, its_matches, {**_partners(run), LEARNER: ScriptedPlayer(script)})
            results += [{"checkpoint": script, **result} for result in summarise(episodes)]
    return results
