"""The episodes and trainset stages."""

import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from foresight.bridges.imports import INSTRUCTION
from foresight.episode import Episode
from foresight.errors import UserError
from foresight.io import read_models
from foresight.io.files import write_models
from foresight.models.loading import fingerprint
from foresight.rollout.players.base import Player
from foresight.rollout.players.scripted import scripted_players
from foresight.rollout.record import report_outcomes
from foresight.rollout.schedule import LEARNER, selfplay_matches
from foresight.stages.base import Stage
from foresight.stages.data import check_files, read_instances, usable_imports
from foresight.stages.run import Checkpoint, Run
from foresight.stages.seating import load_fixed_players, table_inputs, table_settings
from foresight.training.trainset import SeatRow, balanced, label

EPISODES = "episodes.jsonl"
TRAINSET = "trainset.jsonl"


def selfplay_players(run: Run, policy: Checkpoint) -> dict[str, Player]:
    settings = run.config.play
    others = scripted_players(run.task, settings.scripts) | load_fixed_players(run, settings.temperature)
    return others | {LEARNER: run.player(LEARNER, policy, settings.temperature)}


def episodes_stage(run: Run, policy: Checkpoint, folder: Path, iteration: int = 1) -> Stage:
    config = run.config
    if not config.play.games:
        raise UserError("play.games is 0. That is only for one iteration on the episodes of reward.files.")
    scripted_players(run.task, config.play.scripts)

    def play_all(folder: Path, work: Path) -> None:
        instances = read_instances(run.data.folder, "train")
        matches = selfplay_matches(run.task, instances, config.play, config.seed, iteration)
        write_models(folder / EPISODES, run.play(matches, selfplay_players(run, policy), work))
        report_outcomes(read_models(Episode, folder / EPISODES))

    settings = config.pick("play", "chat") | table_settings(run)
    inputs = {"instances": run.data.folder / "train.jsonl"} | table_inputs(run)
    return run.stage("episodes", folder, settings, play_all, {"policy": policy}, inputs)


def trainset_stage(run: Run, policy: Checkpoint, folder: Path, episodes_folder: Path, iteration: int = 1) -> Stage:
    """The user's own episodes and rows join the first iteration."""
    config, temperature = run.config, run.config.play.temperature
    run.task.check_trainable()
    files = config.reward.files if iteration == 1 else []
    check_files(files, run.task)
    played = episodes_stage(run, policy, episodes_folder, iteration) if config.play.games or not files else None

    def label_all(folder: Path, work: Path) -> None:
        ours: Iterable[Episode] = read_models(Episode, played.folder / EPISODES) if played else []
        theirs = (e for e in usable_imports(files, run.task, run.data.folder) if e.outcome != INSTRUCTION)
        sampler, load_scorer = fingerprint(run.policy(policy)), partial(run.scorer, policy, temperature)
        episodes = itertools.chain(ours, theirs)
        rows = label(episodes, run.chat(), config.reward, sampler, temperature, load_scorer, "score")
        if config.reward.balance_roles:
            write_models(work / TRAINSET, rows)
            rows = balanced(lambda: read_models(SeatRow, work / TRAINSET))
        write_models(folder / TRAINSET, rows)

    settings = config.pick("reward", "play.temperature", "chat.context", "chat.thinking")
    inputs = {f"reward file {n}": path for n, path in enumerate(files, 1)}
    inputs |= {"episodes": played.folder / EPISODES} if played else {}
    return run.stage("trainset", folder, settings, label_all, {"policy": policy}, inputs, [played] if played else [])
