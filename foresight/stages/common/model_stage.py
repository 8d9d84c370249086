"""Base classes of the stages that use a run's model."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from foresight.config.schema import NUMERICS
from foresight.io import Input, Record
from foresight.stages.common.checkpoints import label_of
from foresight.stages.common.provenance import evaluated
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


class PlayingStage(ModelStage):
    """Plays a list of games, which the processes share out."""

    @property
    def plays(self) -> bool:
        return not seats_a_person(self.task)


class HeldOutStage(PlayingStage):
    """Plays evaluation's instances with some checkpoints, and records which ones it measured."""

    def __init__(
        self, run: Run, folder: Path, read: Iterable[str], checkpoints: Mapping[str, PlannedCheckpoint]
    ) -> None:
        settings = run.config.pick(*read, "eval.split", "eval.temperature", "chat") | table_settings(run)
        inputs = {"instances": run.data.folder / f"{run.config.eval.split}.jsonl", **table_inputs(run)}
        self.pinned_runtime = run.config.pick(*NUMERICS)
        super().__init__(run, folder, settings, checkpoints, inputs)

    def provenance(self) -> Record:
        run, folders = self.run, [self.checkpoints[label].folder for label in self.measured]
        found = [evaluated(run.base, folder, label_of(folder, run.folder), self.folder) for folder in folders]
        of_study = {"experiment": run.arm, "seed": run.config.seed} if run.arm else {}  # its seeds may share one SFT
        return {"evaluated": [one.model_copy(update=of_study) for one in found]}
