"""Writes the lineage of a new checkpoint, and the record of what an evaluation measures."""

import os
from pathlib import Path

from foresight.io import hash_input, slug
from foresight.models.source import TINY, Source
from foresight.records.lineage import lineage_of
from foresight.records.manifest import Evaluated, Lineage, manifests_in
from foresight.records.migrations import design_hash
from foresight.stages.common.run import PlannedCheckpoint, Run
from foresight.workflow.stage import Stage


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


def evaluated(base: Source, checkpoint: Path | None, label: str, evaluation: Path) -> Evaluated:
    """Describes a checkpoint, or with None the base model, as an evaluation in this folder finds it."""
    local, weights = Path(base.location) if Path(base.location).is_dir() else None, checkpoint or base.adapter
    own = checkpoint or (local if base.name == TINY else None)
    lineage = (lineage_of(own) if own else None) or Lineage(model=base.name, name=label, experiment=label)
    return Evaluated(
        **lineage.model_dump(),
        folder=os.path.relpath(checkpoint.resolve(), evaluation.resolve()) if checkpoint else None,
        weights=hash_input(weights) if weights else "",
        base=hash_input(local) if local else base.identity,
    )
