"""A stage is a folder with a manifest. It is run if missing, resumed if cut off and skipped if done."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from foresight.config.settings import RuntimeSettings
from foresight.io import Input, Record
from foresight.records.manifest import Manifest, ModelFacts, read_manifest


class Stage(ABC):
    """A unit of work that depends only on its `settings`, its `inputs` and the stages that it `needs`."""

    name: ClassVar[str]
    trains: ClassVar[bool] = False  # if so, every process takes part
    replaceable: ClassVar[bool] = False  # if so, it only copies what other stages keep
    measured: Sequence[str] = ()  # inputs that it evaluates. When they change, it is set aside and made again
    model: ModelFacts | None = None  # the base model, if it has one
    pinned_runtime: Mapping[str, object] = {}  # runtime settings under which a stored result must have been made
    generated = 0  # tokens that it drew for RL, once it has been made

    def __init__(self, folder: Path, settings: Record, inputs: Mapping[str, Input], needs: Iterable["Need"] = ()):
        self.folder, self.settings, self._inputs = folder, settings, inputs
        self.needs = [stage for stage in needs if stage]

    @abstractmethod
    def make(self, folder: Path, work: Path) -> None:
        """Writes the results to `folder`. What it leaves in `work` survives a stop, so that it can resume."""

    def provenance(self) -> Record:
        """Returns further fields for its manifest. The stages that it needs are done by then."""
        return {}

    def check_stored(self, manifest: Manifest) -> None:  # noqa: B027
        """May refuse to work in a folder that has this manifest."""

    @property
    def plays(self) -> bool:
        """Whether a local model plays games in it, which the processes can share out."""
        return False

    def is_shared(self, runtime: RuntimeSettings) -> bool:
        """Tells whether every process takes part in `make`. All but the first write to a folder that is thrown away."""
        return self.trains or (self.plays and not runtime.samples_elsewhere)

    @property
    def inputs(self) -> Mapping[str, Input]:
        """The files, checkpoints and code that it reads, by name."""
        return self._inputs

    @property
    def work(self) -> Path:
        """The scratch folder, which is removed once the stage is done."""
        return self.folder / "work"

    @property
    def state(self) -> str:
        """`missing`, `cut off` or `done`."""
        manifest = read_manifest(self.folder)
        return "missing" if manifest is None else "done" if manifest.finished else "cut off"

    @property
    def stopped(self) -> bool:
        """Whether it ended early, so that the stages which go on from it are skipped."""
        return False

    @property
    def earlier_settings(self) -> Record:
        """The settings of all the stages before it."""
        return {key: value for stage in in_order(self.needs) for key, value in stage.settings.items()}


Need = Stage | None  # None stands for a stage that this run does not have


def in_order(goals: Iterable[Stage]) -> list[Stage]:
    """Lists the goals and all that they need, each once and after its own needs."""
    found: dict[Path, Stage] = {}

    def visit(stage: Stage) -> None:
        if stage.folder not in found:
            for need in stage.needs:
                visit(need)
            found[stage.folder] = stage

    for goal in goals:
        visit(goal)
    return list(found.values())


def skipped(stages: Sequence[Stage]) -> set[Path]:
    """Returns the folders of the stages that go on from one that stopped early. One that gathers results still runs."""
    folders: set[Path] = set()
    for stage in stages:
        if not stage.replaceable and any(need.folder in folders or need.stopped for need in stage.needs):
            folders.add(stage.folder)
    return folders
