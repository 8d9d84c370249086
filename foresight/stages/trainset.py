"""The trainset stage: episodes become rows of token ids, with a return for each turn."""

import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from foresight.algorithms.rewards import Rewards
from foresight.bridges.imports import INSTRUCTION
from foresight.episode import Episode
from foresight.io import read_models, write_models
from foresight.stages.common.inputs import numbered, shaping_code
from foresight.stages.common.model_stage import ModelStage
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.data import check_files, usable_imports
from foresight.stages.episodes import EpisodesStage

TRAINSET = "trainset.jsonl"


def plays_games(run: Run, iteration: int) -> bool:
    """Tells whether an iteration has games of its own, rather than only those of `reward.files`."""
    return bool(run.config.play.games or not run.config.reward.files or iteration > 1)


class TrainsetStage(ModelStage):
    """Labels one iteration's games, and writes `trainset.jsonl`. The user's own files join the first iteration."""

    name = "trainset"

    def __init__(self, run: Run, policy: PlannedCheckpoint, folder: Path, games: EpisodesStage | None, number: int = 1):
        run.task.check_trainable()
        self.policy, self.games = policy, games
        self.files = run.config.reward.files if number == 1 else []
        check_files(self.files, run.task)
        settings = run.config.pick("reward", "play.temperature", "chat.context", "chat.thinking")
        inputs = numbered("reward file", self.files) | shaping_code(run.config)
        inputs |= {"episodes": games.file} if games else {}
        super().__init__(run, folder, settings, {"policy": policy}, inputs, [games])

    def make(self, folder: Path, work: Path) -> None:
        from foresight.models.loading import fingerprint
        from foresight.training.data.trainset import SeatRow, balanced, label

        run, temperature = self.run, self.config.play.temperature
        played: Iterable[Episode] = read_models(Episode, self.games.file) if self.games else []
        imported = (e for e in usable_imports(self.files, self.task, run.data.folder) if e.outcome != INSTRUCTION)
        sampler, load_scorer = fingerprint(run.policy(self.policy)), partial(run.scorer, self.policy, temperature)
        rewards = Rewards(self.task, self.config.reward)
        rows = label(itertools.chain(played, imported), run.chat(), rewards, sampler, temperature, load_scorer, "score")
        if self.config.reward.balance_roles:
            write_models(work / TRAINSET, rows)
            rows = balanced(lambda: read_models(SeatRow, work / TRAINSET))
        write_models(folder / TRAINSET, rows)
