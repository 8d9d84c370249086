"""The RL stage: iterations of play, label and train, and a copy of the last one's result."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from random import Random

from foresight.bridges.imports import INSTRUCTION, read_episodes
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.files import Record, atomic, read_models, read_records
from foresight.models.loading import prepare_for_training, save_checkpoint
from foresight.pipeline.config import Config
from foresight.pipeline.data import check_files, sound
from foresight.pipeline.run import Checkpoint, Run
from foresight.pipeline.selfplay import TRAINSET, trainset_stage
from foresight.pipeline.sft import instruction_files, sft_stage
from foresight.pipeline.stage import Stage, output_names
from foresight.progress import METRICS, log
from foresight.seeds import derive_seed
from foresight.train.encode import Example, imitation_examples
from foresight.train.moves import make_episodes, make_steps
from foresight.train.reference import reference_logprobs
from foresight.train.trainer import Course, Trainer
from foresight.train.trainset import SeatRow


def train_stage(run: Run, name: str, iterations: int = 1, start: Checkpoint | None = None) -> Stage:
    """From SFT, the first iteration's games are those that all experiments share."""
    _check_combination(run.config)
    check_files(instruction_files(run), run.task)
    folder = run.folder_for("train", name)
    reference = policy = start or Checkpoint.of(sft_stage(run))
    stages = []
    for iteration in range(1, iterations + 1):
        own = folder / f"iteration-{iteration}"
        games = run.folder if iteration == 1 and start is None else own
        trainset = trainset_stage(run, policy, games / "trainset", games / "episodes", iteration)
        stages.append(_update_stage(run, policy, reference, trainset, own, iteration))
        policy = Checkpoint.of(stages[-1])

    def collect(folder: Path, work: Path) -> None:
        _collect([stage.folder for stage in stages], folder)

    settings = stages[-1].settings | {"iterations": iterations}
    return Stage("train", folder, settings, collect, stages, {"last iteration": stages[-1].folder}, replaceable=True)


def _check_combination(config: Config) -> None:
    if config.reward.winners_only and config.foresight.term == "reply":
        raise UserError(
            "reward.winners_only drops the losers' replies, and the foresight term vanishes without them. "
            "Switch it off, or use --algo ppo."
        )
    if config.train.baseline == "group" and config.play.plays < 2 and not config.reward.files:
        raise UserError("The group baseline compares plays of one instance. Set play.plays to 2 or more.")


def _settings_read(config: Config) -> Record:
    foresight = "foresight.term" if config.foresight.term == "none" else "foresight"
    return config.pick("train", foresight, "play.temperature")


def _update_stage(
    run: Run, policy: Checkpoint, reference: Checkpoint, trainset: Stage, folder: Path, iteration: int
) -> Stage:
    config, settings, temperature = run.config, run.config.train, run.config.play.temperature

    def update(folder: Path, work: Path) -> None:
        rows = list(read_models(SeatRow, trainset.folder / TRAINSET))
        episodes = make_episodes(rows, settings)
        # If the reference itself played, in full precision, its log-probs are already in the trainset.
        if policy != reference or any(row.precision != "float32" for row in rows):
            moves = [move for episode in episodes for move in episode]
            found = reference_logprobs([m.span for m in moves], lambda: run.scorer(reference, temperature), work)
            for move, logprobs in zip(moves, found, strict=True):
                move.reference = logprobs
        seed = derive_seed(config.seed, "train", iteration)
        course = Course(make_steps(episodes, settings, Random(seed)), settings, config.foresight, seed, _rehearsal(run))
        scorer = run.scorer(policy, temperature)
        prepare_for_training(scorer.model, config.runtime)
        Trainer(scorer, course).run(folder, work, config.runtime.save_seconds)
        save_checkpoint(scorer.model, run.base, folder, work)

    inputs = {"trainset": trainset.folder / TRAINSET}
    if settings.sft_mix:
        files = [run.dialogues, *instruction_files(run), *config.reward.files]
        inputs |= {f"sft_mix file {n}": path for n, path in enumerate(files, 1)}
    checkpoints = {"policy": policy, "reference": reference}
    return run.stage("update", folder, _settings_read(config), update, checkpoints, inputs, [trainset])


def _rehearsal(run: Run) -> list[Example]:
    """For `sft_mix`: the user's general instruction rows, or else the task's SFT dialogues."""
    rows = [e for _, e in read_episodes(run.config.reward.files, run.task) if e.outcome == INSTRUCTION]
    if not run.config.train.sft_mix:
        if rows:
            log.warning("%d rows of reward.files are for imitation only, and train.sft_mix is 0.", len(rows))
        return []
    rows += [episode for _, episode in read_episodes(instruction_files(run), run.task)]
    return imitation_examples(sound(rows or read_models(Episode, run.dialogues)), run.chat())


def _collect(iterations: Sequence[Path], folder: Path) -> None:
    for name in output_names(iterations[-1]):
        with atomic(folder / name) as scratch:
            shutil.copyfile(iterations[-1] / name, scratch)
    with atomic(folder / METRICS) as scratch, scratch.open("w") as file:
        for number, iteration in enumerate(iterations, 1):
            for _, metrics in read_records(iteration / METRICS):
                file.write(json.dumps({"iteration": number, **metrics}) + "\n")
