"""The offline RL stage: iterations of play, label and train, and a copy of the last one's result."""

import itertools
import json
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from foresight.errors import UserError
from foresight.evaluation.verdict import stage_verdict
from foresight.io import read_records
from foresight.io.files import atomic
from foresight.io.manifest import MANIFEST, METRICS, Input, output_names
from foresight.rollout.schedule import level_at
from foresight.runtime.progress import log, notice_once
from foresight.stages.base import Stage
from foresight.stages.combinations import check_combination
from foresight.stages.episodes import EpisodesStage
from foresight.stages.freshness import conflicts
from foresight.stages.run import PlannedCheckpoint, Run
from foresight.stages.sft import usual_sft
from foresight.stages.trainset import TrainsetStage, plays_games
from foresight.stages.update import UpdateStage

S = TypeVar("S", bound=Stage)


class OfflineStage(Stage):
    """This plans the iterations, each in a folder of its own, and keeps the last checkpoint with all their metrics."""

    name = "train"
    replaceable = True

    def __init__(
        self, run: Run, name: str, iterations: int | None = None, start: PlannedCheckpoint | None = None
    ) -> None:
        """Without a number of iterations, a run takes the setting's, and keeps any more that it has begun."""
        folder = run.folder_for("train", name)
        reference = policy = start or PlannedCheckpoint.of(usual_sft(run))
        check_combination(run, policy, online=False)
        begun = next(n for n in itertools.count() if not any((folder / f"iteration-{n + 1}").rglob(MANIFEST)))
        play = run.config.play
        count = iterations or max(begun, run.config.iterations, len(play.levels))
        if count < len(play.levels):
            raise UserError(f"play.levels has {len(play.levels)} levels, so it needs as many --iterations.")
        self.model = run.facts
        self.updates: list[UpdateStage] = []
        level, frozen = 0, reference
        for iteration in range(1, count + 1):
            if level_at(play, iteration - 1, count) > level:
                level, frozen = level_at(play, iteration - 1, count), policy
            partner = frozen if play.has_frozen else None
            games_in = partial(EpisodesStage, run, policy, iteration=iteration, level=level, frozen=partner)
            own = folder / f"iteration-{iteration}"
            trainset = _trainset(run, policy, games_in, own, iteration, may_share=iteration == 1 and start is None)
            self.updates.append(UpdateStage(run, trainset, reference, own, iteration))
            policy = PlannedCheckpoint.of(self.updates[-1])
        super().__init__(folder, self.updates[-1].settings | {"iterations": len(self.updates)}, {}, self.updates)

    @property
    def skipped(self) -> bool:
        return False

    @property
    def inputs(self) -> Mapping[str, Input]:
        return {"last iteration": self._taken[-1]}

    @property
    def _taken(self) -> list[Path]:
        return [update.folder for update in self.updates if not update.skipped]

    def make(self, folder: Path, work: Path) -> None:
        for name in output_names(self._taken[-1]):
            with atomic(folder / name) as scratch:
                shutil.copyfile(self._taken[-1] / name, scratch)
        with atomic(folder / METRICS) as scratch, scratch.open("w") as file:
            for number, iteration in enumerate(self._taken, 1):
                for _, metrics in read_records(iteration / METRICS):
                    file.write(json.dumps({"iteration": number, **metrics}) + "\n")
        log.info("Verdict: %s", stage_verdict(folder).text)


def _trainset(
    run: Run,
    policy: PlannedCheckpoint,
    games_in: Callable[[Path], EpisodesStage],
    own: Path,
    iteration: int,
    may_share: bool,
) -> TrainsetStage:
    """From SFT, the first iteration's games and trainset are those that all experiments share, where they agree."""
    games = None
    if plays_games(run, iteration):
        games = _place(lambda home: games_in(home / "episodes"), run, own, may_share)
        may_share = games.folder.parent == run.folder
    return _place(lambda home: TrainsetStage(run, policy, home / "trainset", games, iteration), run, own, may_share)


def _place(stage_in: Callable[[Path], S], run: Run, own: Path, may_share: bool) -> S:
    """Puts a stage in the run's folder, unless that holds another like it. An experiment that has begun stays put."""
    if not may_share:
        return stage_in(own)
    shared = stage_in(run.folder)
    if (own / shared.name / MANIFEST).exists():
        return stage_in(own)
    if (own / MANIFEST).exists():
        return shared
    if conflicts(shared):
        notice_once(f"{shared.folder} was made differently, so this experiment gets its own {shared.name}.")
        return stage_in(own)
    return shared
