"""The evaluation stage."""

from pathlib import Path

from foresight.config.loading import Config
from foresight.episode import Episode
from foresight.evaluation.panel import SFT, panel_matches, partners
from foresight.evaluation.results import paired_gains, summarise
from foresight.io import read_json, read_models
from foresight.io.files import Record, write_json, write_models
from foresight.rollout.play import play
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.schedule import LEARNER
from foresight.stages.base import RESULTS, Stage
from foresight.stages.checkpoints import existing_checkpoint
from foresight.stages.data import read_instances
from foresight.stages.run import Checkpoint, Run
from foresight.stages.seating import load_fixed_players, table_inputs, table_settings
from foresight.stages.selfplay import EPISODES
from foresight.stages.sft import sft_stage


def panel_settings(config: Config) -> Record:
    return config.pick(*(f"eval.{key}" for key in ("games", "split", "temperature", "partner", "partner_games")))


def held_out_inputs(run: Run) -> dict[str, Path]:
    return {"instances": run.data.folder / f"{run.config.eval.split}.jsonl"} | table_inputs(run)


def eval_stage(run: Run, checkpoint: Checkpoint, name: str, sft: Checkpoint | None = None) -> Stage:
    config, settings, task = run.config, run.config.eval, run.task
    task.check_open()
    checkpoints = {LEARNER: checkpoint}
    if not all(game.cooperative for game in task.games):
        given = Checkpoint() if run.base.adapter else None  # MODEL has had its SFT
        checkpoints[SFT] = sft or existing_checkpoint(run, SFT) or given or Checkpoint.of(sft_stage(run))
    scripts = partners(task, settings)

    def evaluate(folder: Path, work: Path) -> None:
        matches = panel_matches(task, read_instances(run.data.folder, settings.split), settings, config.seed, True)
        models = {its.folder: its for its in checkpoints.values()}
        loaded = {key: run.player(name, its, settings.temperature) for key, its in models.items()}
        players = {
            **scripts,
            **load_fixed_players(run, settings.temperature),
            **{label: loaded[its.folder] for label, its in checkpoints.items()},
        }
        write_models(folder / EPISODES, run.play(matches, players, work))
        write_json(folder / RESULTS, summarise(read_models(Episode, folder / EPISODES)))

    read = panel_settings(config) | config.pick("chat") | table_settings(run)
    return run.stage("eval", run.folder / "eval" / name, read, evaluate, checkpoints, held_out_inputs(run))


def stage_results(stage: Stage) -> list[Record]:
    return [{"checkpoint": stage.folder.name, **result} for result in read_json(stage.folder / RESULTS)]


def gains_over_sft(stage: Stage, sft: Stage) -> list[Record]:
    ours, theirs = (read_models(Episode, its.folder / EPISODES) for its in (stage, sft))
    return [{"checkpoint": stage.folder.name, **gain} for gain in paired_gains(ours, theirs, "gain_over_sft")]


def scripted_results(run: Run) -> list[Record]:
    """Each scripted player in a checkpoint's place, on the same games."""
    settings = run.config.eval
    instances = read_instances(run.data.folder, settings.split)
    matches = panel_matches(run.task, instances, settings, run.config.seed, against_sft=False)
    results, others = [], partners(run.task, settings) | load_fixed_players(run, settings.temperature)
    for game in run.task.games:
        its_matches = [match for match in matches if match.instance.game == game.name]
        for script in game.scripts:
            episodes = play(run.task, its_matches, {**others, LEARNER: ScriptedPlayer(script)})
            results += [{"checkpoint": script, **result} for result in summarise(episodes)]
    return results
