"""The offline RL stage: iterations of play, label and train, and a copy of the last one's result."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from random import Random

from foresight.algorithms.branch import BranchValues, branch_values
from foresight.bridges.imports import INSTRUCTION, read_episodes
from foresight.config.loading import Config
from foresight.episode import GAMES_FOLDER, Episode
from foresight.errors import UserError
from foresight.io import read_models, read_records
from foresight.io.files import Record, atomic, write_models
from foresight.models.loading import prepare_for_training, save_checkpoint
from foresight.rollout.branch import branch_matches
from foresight.runtime import ranks
from foresight.runtime.progress import METRICS, log
from foresight.seeds import derive_seed
from foresight.stages.base import Stage, output_names
from foresight.stages.data import check_files, sound
from foresight.stages.run import Checkpoint, Run
from foresight.stages.selfplay import TRAINSET, selfplay_players, trainset_stage
from foresight.stages.setup import check_setup
from foresight.stages.sft import instruction_files, sft_stage
from foresight.training.annotate import with_credit
from foresight.training.baseline import Baseline
from foresight.training.critic import Critic
from foresight.training.encode import Example, imitation_examples
from foresight.training.offline import train_offline
from foresight.training.reference import reference_logprobs
from foresight.training.samples import make_samples, make_steps
from foresight.training.state import SavedState
from foresight.training.trainer import Trainer
from foresight.training.trainset import SeatRow


def train_stage(run: Run, name: str, iterations: int = 1, start: Checkpoint | None = None) -> Stage:
    """From SFT, the first iteration's games are those that all experiments share."""
    check_combination(run.config, online=False)
    check_files(instruction_files(run), run.task)
    folder = run.folder_for("train", name)
    reference = policy = start or Checkpoint.of(sft_stage(run))
    check_setup(run, policy, online=False)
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


def check_combination(config: Config, online: bool) -> None:
    league = config.league.snapshot_share + config.league.exploiter_share
    mistakes = {
        "reward.winners_only drops the losers' replies, and the foresight term vanishes without them. "
        "Switch it off, or use --algo ppo.": config.reward.winners_only and config.foresight.term != "none",
        "The group baseline compares plays of one instance. Set play.plays to 2 or more.": (
            config.train.baseline == "group" and config.play.plays < 2 and not config.reward.files
        ),
        "The games of reward.files cannot be played again, as --online and the branch baseline would have to. "
        "Train on them offline, with another baseline.": config.reward.files
        and (online or config.train.baseline == "branch"),
        "A league needs --online.": league and not online,
        "league.snapshot_share, league.exploiter_share and play.scripted_share add up to more than 1.": (
            league + config.play.scripted_share > 1 + 1e-9
        ),
    }
    for message, made in mistakes.items():
        if made:
            raise UserError(message)


def update_settings(config: Config) -> Record:
    foresight = "foresight.term" if config.foresight.term == "none" else "foresight"
    return config.pick("train", foresight, "play.temperature", *(["critic"] * (config.train.baseline == "critic")))


def rehearsal_files(run: Run) -> dict[str, Path]:
    files = [run.dialogues, *instruction_files(run), *run.config.reward.files] if run.config.train.sft_mix else []
    return {f"sft_mix file {n}": path for n, path in enumerate(files, 1)}


def rehearsal(run: Run) -> list[Example]:
    """For `sft_mix`: the user's general instruction rows, or else the task's SFT dialogues."""
    rows = [e for _, e in read_episodes(run.config.reward.files, run.task) if e.outcome == INSTRUCTION]
    if not run.config.train.sft_mix:
        if rows:
            log.warning("%d rows of reward.files are for imitation only, and train.sft_mix is 0.", len(rows))
        return []
    rows += [episode for _, episode in read_episodes(instruction_files(run), run.task)]
    return imitation_examples(sound(rows or read_models(Episode, run.dialogues)), run.chat())


def _update_stage(
    run: Run, policy: Checkpoint, reference: Checkpoint, trainset: Stage, folder: Path, iteration: int
) -> Stage:
    config, settings, temperature = run.config, run.config.train, run.config.play.temperature
    seed = derive_seed(config.seed, "train", iteration)

    def update(folder: Path, work: Path) -> None:
        moves = make_samples(list(read_models(SeatRow, trainset.folder / TRAINSET)), settings)
        branches = None
        if settings.baseline == "branch":
            branches = ranks.from_first(lambda: _branches(run, policy, trainset.inputs["episodes"], work))
        Baseline(settings, critic=_critic(run, reference, seed)).assign(moves, branches)
        trained = [move for move in moves if move.weight]
        # If the reference itself played, in full precision, its log-probs are already in the trainset.
        if policy != reference or any(move.row.precision != "float32" for move in trained):
            found = reference_logprobs([m.span for m in trained], lambda: run.scorer(reference, temperature), work)
            for move, logprobs in zip(trained, found, strict=True):
                move.reference = logprobs
        scorer = run.scorer(policy, temperature)
        prepare_for_training(scorer.model, config.runtime)
        trainer = Trainer(scorer, settings, config.foresight, rehearsal(run), config.runtime)
        steps = make_steps(moves, settings, Random(seed))
        train_offline(trainer, steps, seed, folder, SavedState(work, config.runtime.save_seconds))
        save_checkpoint(scorer.model, run.base, folder, work)
        if ranks.is_first() and "episodes" in trainset.inputs:
            games = with_credit(map(Episode.as_text, read_models(Episode, trainset.inputs["episodes"])), moves)
            write_models(folder / GAMES_FOLDER / "trained.jsonl", games)

    inputs = {"trainset": trainset.folder / TRAINSET} | rehearsal_files(run)
    checkpoints = {"policy": policy, "reference": reference}
    return run.stage("update", folder, update_settings(config), update, checkpoints, inputs, [trainset], trains=True)


def _branches(run: Run, policy: Checkpoint, episodes_file: Path, work: Path) -> BranchValues:
    config, episodes = run.config, list(read_models(Episode, episodes_file))
    playouts = run.play(branch_matches(episodes, config.train.branches), selfplay_players(run, policy), work)
    return branch_values(episodes, playouts, config.train.branches, config.reward)


def _critic(run: Run, reference: Checkpoint, seed: int) -> Critic | None:
    if run.config.train.baseline != "critic":
        return None
    scorer = run.scorer(reference, 1.0)
    return Critic(scorer.features, scorer.model.config.get_text_config().hidden_size, run.config.critic, seed)


def _collect(iterations: Sequence[Path], folder: Path) -> None:
    for name in output_names(iterations[-1]):
        with atomic(folder / name) as scratch:
            shutil.copyfile(iterations[-1] / name, scratch)
    with atomic(folder / METRICS) as scratch, scratch.open("w") as file:
        for number, iteration in enumerate(iterations, 1):
            for _, metrics in read_records(iteration / METRICS):
                file.write(json.dumps({"iteration": number, **metrics}) + "\n")
