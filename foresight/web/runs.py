"""What a runs folder holds. Links are not followed, so nothing outside it is read."""

import functools
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from foresight.episode import GAMES_FOLDER
from foresight.errors import UserError
from foresight.evaluation.verdict import RL_STAGES, Verdict, verdict
from foresight.io import Record, read_json
from foresight.records.lineage import STALE, evaluated_by, folder_of, is_stale
from foresight.records.manifest import (
    LOCK,
    MANIFEST,
    METRICS,
    PLAY_FOLDER,
    RESULTS,
    SEEDS,
    SETTINGS,
    Manifest,
    read_manifest,
    read_settings,
)
from foresight.workflow.grid import CELLS
from foresight.workflow.redo import is_locked

_POINTS = 300  # of a curve
_GROUPS = ("eval", "exploit", "cross-play")  # folders of stages
_ORDER = ("data", "base", "sft", "episodes", "trainset", "update", "train", "online")


@dataclass
class Found:
    """A folder that a scan has found: a stage, or a person's games."""

    folder: Path
    manifest: Manifest | None
    problem: str | None = None

    def file(self, name: str) -> Path | None:
        """Return the path of a file in the folder, or None if it is missing or behind a link."""
        path = self.folder / name
        return path if is_plain(path) else None

    @property
    def kind(self) -> str:
        """The kind is the stage's name, or else `play` or `unreadable`."""
        return self.manifest.stage if self.manifest else "unreadable" if self.problem else PLAY_FOLDER

    @property
    def state(self) -> str:
        """The state is `done`, `running`, `cut off` or `unreadable`."""
        if self.manifest is None or self.manifest.finished:
            return "unreadable" if self.problem else "done"
        return "running" if self.file(LOCK) and is_locked(self.folder) else "cut off"

    @property
    def settings(self) -> Record:
        """The settings under which its games were played. For a person's games they are the run's."""
        if self.manifest:
            return self.manifest.all_settings
        stored = read_settings(self.folder.parent) if is_plain(self.folder.parent / SETTINGS) else None
        return stored.base | stored.given if stored else {}

    @property
    def episode_files(self) -> list[Path]:
        """The files that hold the folder's games, including the parts written so far by an unfinished stage."""
        finished = [path for name in ("episodes.jsonl", "sft.jsonl") if (path := self.file(name))]
        parts = [] if finished else sorted(self.folder.glob("work/games-*.jsonl"))
        return [*finished, *filter(is_plain, [*parts, *sorted(self.folder.glob(f"{GAMES_FOLDER}/[!.]*.jsonl"))])]

    @functools.cached_property
    def steps(self) -> list[Record]:
        """The metrics that each step has logged."""
        path = self.file(METRICS)
        lines = path.read_bytes().split(b"\n")[:-1] if path else []  # the last is empty, or still being written
        try:
            return [*map(json.loads, lines)]
        except ValueError as error:
            raise UserError(f"{path} has a line that is not JSON: {error}.") from error

    @functools.cached_property
    def verdict(self) -> Verdict | None:
        """A finished RL stage has a verdict."""
        return verdict(self.steps) if self.kind in RL_STAGES and self.state == "done" and self.steps else None


@dataclass
class Runs:
    """Finds the stages under the folder `root`, and groups them into runs."""

    root: Path  # resolved
    _stages: dict[Path, Found] = field(default_factory=dict)

    def scan(self) -> dict[str, list[Found]]:
        """Walk the folder again, and return each run's stages under the run's name."""
        self._stages = {found.folder: found for found in self._walk()}
        runs: dict[str, list[Found]] = defaultdict(list)
        for found in sorted(self._stages.values(), key=_place_in_pipeline):
            runs[self.name(self._run_of(found))].append(found)
        return dict(sorted(runs.items(), key=lambda run: (run[1][0].kind == "data", run[0])))

    def name(self, folder: Path) -> str:
        """Return the name by which the page knows a folder."""
        return self.root.name if folder == self.root else folder.relative_to(self.root).as_posix()

    def stages_of(self, run: str) -> list[Found]:
        """Scan again, and return the stages of one run."""
        if stages := self.scan().get(run):
            return stages
        raise UserError(f"There is no run {run!r}.")

    def beside(self, found: Found) -> list[Found]:
        """List the other stages of the same kind in the same folder, as of the last scan."""
        alike = (other for other in self._stages.values() if other.kind == found.kind)
        siblings = (other for other in alike if other.folder.parent == found.folder.parent)
        return sorted((other for other in siblings if other.folder != found.folder), key=_place_in_pipeline)

    def study_of(self, found: Found) -> Path | None:
        """Return the folder of the study that a stage belongs to."""
        inside = (folder for folder in found.folder.parents if folder.is_relative_to(self.root))
        return next((folder for folder in inside if is_plain(folder / CELLS) or is_plain(folder / SEEDS)), None)

    def stage(self, name: str) -> Found:
        """Return the stage of that name. A name is looked up in the last scan, and never used as a path."""
        for found in self._stages.values():
            if self.name(found.folder) == name:
                return replace(found)  # without the steps that were read before
        raise UserError(f"There is no stage {name!r}.")

    def results(self, found: Found) -> list[Record]:
        """Return a stage's results, with a mark on the name of each checkpoint that has been trained on since."""
        path = found.file(RESULTS)
        results = [{"checkpoint": found.folder.name} | result for result in read_json(path)] if path else []
        measured = evaluated_by(found.folder, found.manifest) if results and found.manifest else []
        names = found.folder.parts[-2:] if found.kind == "cross-play" else [found.folder.name]
        named = zip(names, measured, strict=False)
        inside = {name: one for name, one in named if folder_of(one, found.folder) in self._stages}
        stale = {name for name, one in inside.items() if is_stale(one, found.folder)}
        for result in results:
            result |= {key: result[key] + STALE for key in ("checkpoint", "other") if result.get(key) in stale}
        return results

    def _walk(self) -> Iterator[Found]:
        for place, subfolders, _ in os.walk(self.root):
            folder = Path(place)
            played = folder.name == PLAY_FOLDER and GAMES_FOLDER in subfolders
            if is_plain(folder / MANIFEST):
                yield found_in(folder)
                subfolders[:] = (name for name in subfolders if name not in ("work", GAMES_FOLDER))
            elif played:
                yield Found(folder, None)
            subfolders[:] = (name for name in subfolders if not name.startswith("."))

    def _run_of(self, found: Found) -> Path:
        if found.kind == "data" or found.folder == self.root:
            return found.folder
        inner = [folder for folder in (found.folder, *found.folder.parents) if self.root in folder.parents]
        tops = [folder for folder in inner if folder in self._stages or folder.name in _GROUPS]
        tops += [folder.parent for folder in inner[:-1] if re.fullmatch(r"iteration-\d+", folder.name)]
        return min(tops, key=lambda folder: len(folder.parts)).parent


def found_in(folder: Path) -> Found:
    """Read the stage in a folder. A torn manifest is its `problem`."""
    try:
        return Found(folder, read_manifest(folder))
    except UserError as error:
        return Found(folder, None, str(error))


def _place_in_pipeline(found: Found) -> tuple[int, Path]:
    return _ORDER.index(found.kind) if found.kind in _ORDER else len(_ORDER), found.folder


def is_plain(path: Path) -> bool:
    """Tell whether this is a file, with no link on the way to it."""
    return path.is_file() and path.resolve() == path


def curves(found: Found, x: str = "step") -> dict[str, list[tuple[float, float]]]:
    """Return each metric by step, or by the metric `x`. A long run is averaged down to a few hundred points."""
    steps, points = found.steps, defaultdict(list)
    outcomes = {name: 0.0 for metrics in steps for name in metrics if name.startswith("outcome.")}
    for step, metrics in enumerate(steps, 1):
        place = step if x == "step" else metrics.get(x)
        for name, value in (outcomes | metrics).items():
            if place is not None and name not in ("step", "iteration") and math.isfinite(value):
                points[name].append((place, value))
    return {name: _thinned(curve) for name, curve in points.items()}


def _thinned(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    size = math.ceil(len(points) / _POINTS)
    chunks = (points[start : start + size] for start in range(0, len(points), size))
    return [(fmean(x for x, _ in chunk), fmean(y for _, y in chunk)) for chunk in chunks]
