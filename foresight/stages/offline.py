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
from foresight.io import Input, Record, atomic, hash_input, read_records
from foresight.records.manifest import MANIFEST, METRICS, Manifest, output_names
from foresight.rollout.lineup import level_at
from foresight.runtime import log
from foresight.stages.common.model_stage import new_lineage
from foresight.stages.common.rl_inputs import check_combination
from foresight.stages.common.run import PlannedCheckpoint, Run, stage_folder
from foresight.stages.episodes import EpisodesStage, TrainsetStage, plays_games
from foresight.stages.sft import usual_sft
from foresight.stages.update import UpdateStage
from foresight.workflow.placement import digest, hashed_folders, place
from foresight.workflow.stage import Stage

S = TypeVar("S", bound=Stage)


class OfflineStage(Stage):
    """Plans the iterations, each in a folder of its own, and keeps the last checkpoint with all their metrics."""

    name = "train"
    replaceable = True

    def __init__(self, run: Run, name: str, iterations: int | None = None, start: PlannedCheckpoint | None = None):
        """Without a number of iterations, a run takes the setting's, and keeps any more that it has begun."""
        folder = stage_folder(run.folder, "train", name)
        reference = policy = start or PlannedCheckpoint.of(usual_sft(run))
        check_combination(run, policy, online=False)
        begun = next(n for n in itertools.count() if not any((folder / f"iteration-{n + 1}").rglob(MANIFEST)))
        play = run.config.play
        count = iterations or max(begun, run.config.iterations, len(play.levels))
        if count < len(play.levels):
            raise UserError(f"play.levels has {len(play.levels)} levels, so it needs as many --iterations.")
        self.run, self.config, self.model, self.start = run, run.config, run.facts, reference
        self.updates: list[UpdateStage] = []
        level, frozen, from_sft = 0, reference, start is None or bool(run.arm)
        for iteration in range(1, count + 1):
            if level_at(play, iteration - 1, count) > level:
                level, frozen = level_at(play, iteration - 1, count), policy
            partner = frozen if play.has_frozen else None
            games_in = partial(EpisodesStage, run, policy, iteration=iteration, level=level, frozen=partner)
            own = folder / f"iteration-{iteration}"
            trainset = _trainset(run, policy, games_in, own, iteration, share=iteration == 1 and from_sft)
            self.updates.append(UpdateStage(run, trainset, reference, own, iteration))
            policy = PlannedCheckpoint.of(self.updates[-1])
        super().__init__(folder, self.updates[-1].settings | {"iterations": len(self.updates)}, {}, self.updates)

    def provenance(self) -> Record:
        return {"lineage": new_lineage(self.run, self, self.start, self.folder.name, reinforced=True)}

    def check_stored(self, manifest: Manifest) -> None:
        """It may be overwritten only while an iteration still has its weights."""
        iterations = (path for path in self.folder.glob("iteration-*") if (path / MANIFEST).exists())
        if manifest.finished and manifest.inputs["last iteration"] not in map(hash_input, iterations):
            raise UserError(
                f"{self.folder} is finished, and can be evaluated and uploaded. It cannot be continued, as its last "
                f"iteration has been removed. Use --from {self.folder} with a --name, or --redo {self.folder.name}."
            )

    @property
    def inputs(self) -> Mapping[str, Input]:
        return {"last iteration": self._taken[-1]}

    @property
    def _taken(self) -> list[Path]:
        last = next((n for n, update in enumerate(self.updates, 1) if update.stopped), len(self.updates))
        return [update.folder for update in self.updates[:last]]

    def make(self, folder: Path, work: Path) -> None:
        for name in output_names(self._taken[-1]):
            with atomic(folder / name) as scratch:
                shutil.copyfile(self._taken[-1] / name, scratch)
        with atomic(folder / METRICS) as scratch, scratch.open("w") as file:
            for number, iteration in enumerate(self._taken, 1):
                level = level_at(self.config.play, number - 1, len(self.updates))
                place = {"iteration": number} | ({"level": level + 1} if self.config.play.levels else {})
                for _, metrics in read_records(iteration / METRICS):
                    file.write(json.dumps(place | metrics) + "\n")
        log.info("Verdict: %s", stage_verdict(folder).text)


def _trainset(
    run: Run, policy: PlannedCheckpoint, games_in: Callable[[Path], EpisodesStage], own: Path, number: int, share: bool
) -> TrainsetStage:
    """From SFT, the first iteration's games and trainset are those that all experiments share, where they agree."""
    games = None
    if plays_games(run, number):
        games = _place(games_in, "episodes", run, own, share)
        share = games.folder.parent == run.folder
    return _place(lambda folder: TrainsetStage(run, policy, folder, games, number), "trainset", run, own, share)


def _place(stage_in: Callable[[Path], S], name: str, run: Run, own: Path, may_share: bool) -> S:
    """The run's folder comes before the experiment's own, but an experiment that has begun stays where it is."""
    if not may_share or (own / name / MANIFEST).exists():
        return stage_in(own / name)
    if run.arm:  # a study's arms are planned before any has begun, so each kind of games needs a folder of its own
        new = run.folder / f"{name}-{digest(stage_in(run.folder / name))[:6]}"
        return place(stage_in, [*hashed_folders(run.folder, f"{name}-", 6), new])
    return place(stage_in, [run.folder / name, *[own / name] * (not (own / MANIFEST).exists())])
