"""A stage is a folder with a manifest. It is run if missing, resumed if cut off and skipped if done."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from foresight.config.settings import RuntimeSettings
from foresight.io.files import Record
from foresight.io.manifest import Input, ModelFacts, read_manifest


class Stage(ABC):
    """A stage depends on nothing but its `settings`, its `inputs` and the stages that it `needs`."""

    name: ClassVar[str]
    trains: ClassVar[bool] = False  # if so, every process takes part
    replaceable: ClassVar[bool] = False  # if so, it only copies what other stages keep
    measured: Sequence[str] = ()  # inputs that it evaluates. When they have been trained on, it is made anew
    model: ModelFacts | None = None  # the base model, if it works on a run's

    def __init__(
        self, folder: Path, settings: Record, inputs: Mapping[str, Input], needs: Iterable["Stage | None"] = ()
    ) -> None:
        self.folder, self.settings, self._inputs = folder, settings, inputs
        self.needs = [stage for stage in needs if stage]

    @abstractmethod
    def make(self, folder: Path, work: Path) -> None:
        """Writes the results to `folder`. What it leaves in `work` outlives a stop, so that it can resume."""

    @property
    def plays(self) -> bool:
        """Tells whether a local model plays in it, in games that the processes can share out."""
        return False

    def is_shared(self, runtime: RuntimeSettings) -> bool:
        """Tells whether every process takes part in `make`. All but the first write to a folder that is thrown away."""
        return self.trains or (self.plays and not runtime.samples_elsewhere)

    @property
    def inputs(self) -> Mapping[str, Input]:
        """Returns the files, checkpoints and code that it reads, by name."""
        return self._inputs

    @property
    def work(self) -> Path:
        """Returns the scratch folder, which is removed once the stage is done."""
        return self.folder / "work"

    @property
    def state(self) -> str:
        """Returns `missing`, `cut off` or `done`."""
        manifest = read_manifest(self.folder)
        return "missing" if manifest is None else "done" if manifest.finished else "cut off"

    @property
    def stopped(self) -> bool:
        """Tells whether a callback ended the run in this stage."""
        return False

    @property
    def skipped(self) -> bool:
        """Tells whether a callback ended the run before this stage."""
        return any(earlier.stopped for earlier in self._unsettled())

    def _unsettled(self) -> list["Stage"]:
        """Lists the earlier stages, short of any that gathers up a whole run, such as a finished checkpoint."""
        return in_order(self.needs, lambda stage: not stage.replaceable)

    @property
    def earlier_settings(self) -> Record:
        """Returns the settings of all the stages before it."""
        return {key: value for stage in in_order(self.needs) for key, value in stage.settings.items()}


def in_order(goals: Iterable[Stage], wanted: Callable[[Stage], bool] = lambda _: True) -> list[Stage]:
    """Lists the goals and all that they need, each once and after its own needs. It stops at any not `wanted`."""
    found: dict[Path, Stage] = {}

    def visit(stage: Stage) -> None:
        if stage.folder not in found and wanted(stage):
            for need in stage.needs:
                visit(need)
            found[stage.folder] = stage

    for goal in goals:
        visit(goal)
    return list(found.values())
