"""The online RL stage."""

from functools import partial
from pathlib import Path
from statistics import fmean

from foresight.evaluation.panel import SFT, panel_matches, partners
from foresight.evaluation.results import learner_reward
from foresight.models.loading import save_checkpoint
from foresight.rollout.engines.choose import open_engine
from foresight.rollout.players.scripted import scripted_players
from foresight.seeds import derive_seed
from foresight.stages.base import Stage
from foresight.stages.data import check_files, read_instances
from foresight.stages.offline import check_combination, rehearsal, rehearsal_files, update_settings
from foresight.stages.run import Checkpoint, Run
from foresight.stages.seating import load_fixed_players, table_inputs, table_settings
from foresight.stages.setup import check_setup
from foresight.stages.sft import instruction_files, sft_stage
from foresight.training.league import League
from foresight.training.learner import Course, Learner
from foresight.training.online import OnlineLoop
from foresight.training.state import SavedState

STEP_SETTINGS = ("play.plays", "play.temperature", "reward", "chat", "online.games")


def online_stage(run: Run, name: str, start: Checkpoint | None = None) -> Stage:
    config, origin = run.config, start or Checkpoint.of(sft_stage(run))
    run.task.check_trainable()
    check_combination(config, online=True)
    check_setup(run, origin, online=True)
    check_files(instruction_files(run), run.task)
    scripted_players(run.task, config.play.scripts)
    partners(run.task, config.eval)

    def learn(folder: Path, work: Path) -> None:
        learner = make_learner(run, origin, course_for(run))
        loop = OnlineLoop(learner, League(config.league), config.online, partial(_validate, run, learner))
        loop.run(folder, SavedState(work, config.runtime.save_seconds))
        save_checkpoint(learner.model, run.base, folder, work)

    read = ["online", "league", "play.scripted_share", "play.scripts", "eval.temperature", "eval.partner"]
    settings = update_settings(config) | config.pick(*STEP_SETTINGS, *read) | table_settings(run)
    inputs = {f"{split} instances": run.data.folder / f"{split}.jsonl" for split in ("train", "validation")}
    inputs |= table_inputs(run) | rehearsal_files(run)
    return run.stage("online", run.folder_for("train", name), settings, learn, {"policy": origin}, inputs, trains=True)


def make_learner(run: Run, start: Checkpoint, course: Course) -> Learner:
    model = run.model_to_train(start)
    return Learner(model, course, open_engine(run.policy(start), course.runtime, course.chat.context, model))


def course_for(run: Run) -> Course:
    config = run.config
    return Course(
        task=run.task,
        instances=read_instances(run.data.folder, "train"),
        chat=run.chat(),
        runtime=config.runtime,
        play=config.play.model_copy(update={"games": config.online.games}),
        reward=config.reward,
        train=config.train,
        foresight=config.foresight,
        critic=config.critic,
        baseline_momentum=config.online.baseline_momentum,
        seed=derive_seed(config.seed, "online"),
        rehearsal=rehearsal(run),
        guests=load_fixed_players(run, config.play.temperature),
    )


def _validate(run: Run, learner: Learner) -> float:
    """The mean reward over evaluation's panel, on validation instances. The starting policy stands for SFT."""
    config = run.config
    settings = config.eval.model_copy(update={"games": config.online.validation_games, "partner_games": None})
    matches = panel_matches(run.task, read_instances(run.data.folder, "validation"), settings, config.seed, True)
    episodes, _ = learner.play(matches, partners(run.task, settings), {SFT: learner.reference}, settings.temperature)
    return fmean(map(learner_reward, episodes))
