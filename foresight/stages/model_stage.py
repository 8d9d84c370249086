"""The base of the stages that use a run's model."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from foresight.io.files import Record
from foresight.io.manifest import Input
from foresight.stages.base import Stage
from foresight.stages.run import PlannedCheckpoint, Run
from foresight.stages.seating import seats_a_person


class ModelStage(Stage):
    """Such a stage also depends on the seed, the data, the base model and the checkpoints that it loads."""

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
        earlier = [run.data, run.base_stage, *(checkpoint.stage for checkpoint in checkpoints.values()), *needs]
        settings = {"model": run.model_name} | run.config.pick("seed") | settings
        super().__init__(folder, settings, {**run.weights(checkpoints), **inputs}, earlier)


class PlayingStage(ModelStage):
    """Such a stage plays a list of games, which the processes share out."""

    @property
    def plays(self) -> bool:
        return not seats_a_person(self.task)
