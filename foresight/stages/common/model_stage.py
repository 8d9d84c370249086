"""Base classes of the stages that use a run's model, and the lineage that they record."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from foresight.config.schema import NUMERICS
from foresight.io import Input, Record, hash_input, slug
from foresight.models.source import TINY, Source
from foresight.records.lineage import lineage_of
from foresight.records.manifest import Evaluated, Lineage, manifests_in
from foresight.records.migrations import design_hash
from foresight.rollout.judge import Judge, find_judge
from foresight.rollout.players.lookahead import SUFFIX
from foresight.stages.common.checkpoints import label_of
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.stages.common.seating import seats_a_person, table_inputs, table_settings
from foresight.workflow.stage import Stage


class ModelStage(Stage):
    """Also depends on the seed, the data, the base model and the checkpoints that it loads."""

    def __init__(
        self,
        run: Run,
        folder: Path,
        settings: Record,
        checkpoints: Mapping[str, PlannedCheckpoint],
        inputs: Mapping[str, Input],
        needs: Iterable[Stage | None] = (),
    ) -> None:
        self.run, self.config, self.task, self.model = run, run.config, run.task, run.facts
        self.checkpoints = checkpoints
        earlier = [run.data, run.base_stage, *(checkpoint.stage for checkpoint in checkpoints.values()), *needs]
        settings = {"model": run.model_name} | run.config.pick("seed") | settings
        super().__init__(folder, settings, {**run.weights(checkpoints), **inputs}, earlier)

    def judged_by(self, section: str) -> Judge | None:
        """Returns the judge of `eval` or of `reward`. While there are games to score, it must be within reach."""
        judge = find_judge(self.config, section)
        if judge and self.state != "done":
            judge.source.check()
        return judge


class PlayingStage(ModelStage):
    """Plays a list of games, which the processes share out."""

    @property
    def plays(self) -> bool:
        return not seats_a_person(self.task)


class HeldOutStage(PlayingStage):
    """Plays evaluation's instances with some checkpoints, and records which ones it measured."""

    def __init__(
        self,
        run: Run,
        folder: Path,
        read: Iterable[str],
        checkpoints: Mapping[str, PlannedCheckpoint],
        code: Mapping[str, Input] | None = None,
    ) -> None:
        settings = run.config.pick(*read, "eval.split", "eval.temperature", "chat") | table_settings(run)
        inputs = {"instances": run.data.folder / f"{run.config.eval.split}.jsonl", **table_inputs(run), **(code or {})}
        self.pinned_runtime = run.config.pick(*NUMERICS)
        super().__init__(run, folder, settings, checkpoints, inputs)

    def provenance(self) -> Record:
        run, own = self.run, [self.checkpoints[label] for label in self.measured if label in self.checkpoints]
        found = [evaluated(run.base, c.folder, label_of(c.folder, run.folder), self.folder, c.lookahead) for c in own]
        return {"evaluated": [in_study(run, one) for one in found]}


def in_study(run: Run, found: Evaluated) -> Evaluated:
    """In a study, an evaluation goes by its arm and its own seed, since the seeds may share one SFT."""
    return found.model_copy(update={"experiment": run.arm, "seed": run.config.seed}) if run.arm else found


def new_lineage(run: Run, stage: Stage, start: PlannedCheckpoint, experiment: str, reinforced: bool) -> Lineage:
    """Returns the lineage of the checkpoint that a stage trains from `start`."""
    before = lineage_of(start.folder) if start.folder else None
    sft = (before.sft if before else "") or (hash_input(start.folder) if start.folder else "")
    orders = (manifest.lineage.order for manifest in manifests_in(run.folder).values() if manifest.lineage)
    return Lineage(
        model=run.base.name,
        task=run.task.folder,
        games=[slug(game).lower() for game in run.task.settings],
        name=stage.folder.name,
        stage=stage.name,
        experiment=run.arm or experiment,
        algorithm=run.algorithm.name if reinforced else "",
        seed=run.config.seed,
        design=design_hash(stage.earlier_settings | stage.settings),
        start=before.name if before else start.folder.name if start.folder else "base",
        sft=sft if reinforced else "",
        order=int(max(orders, default=1)) + 1,  # a migrated checkpoint's is below 2
    )


def evaluated(
    base: Source, checkpoint: Path | None, label: str, evaluation: Path, lookahead: bool = False
) -> Evaluated:
    """Describes a checkpoint, or with None the base model, as an evaluation in this folder finds it."""
    local, weights = Path(base.location) if Path(base.location).is_dir() else None, checkpoint or base.adapter
    own = checkpoint or (local if base.name == TINY else None)
    lineage = (lineage_of(own) if own else None) or Lineage(model=base.name, name=label, experiment=label)
    if lookahead:  # its gain is over the same SFT without search
        sft = lineage.sft or (hash_input(weights) if weights else "")
        names = {"name": lineage.name + SUFFIX, "experiment": lineage.experiment + SUFFIX}
        lineage = lineage.model_copy(update=names | {"algorithm": lineage.algorithm + SUFFIX, "sft": sft})
    return Evaluated(
        **lineage.model_dump(),
        folder=os.path.relpath(checkpoint.resolve(), evaluation.resolve()) if checkpoint else None,
        weights=hash_input(weights) if weights else "",
        base=hash_input(local) if local else base.identity,
        lookahead=lookahead,
    )
