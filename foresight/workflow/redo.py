"""Sets results aside, for `--redo` and for stale evaluations. Nothing is deleted."""

import fcntl
import itertools
import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from foresight.errors import UserError, suggest
from foresight.io import write_text
from foresight.records.manifest import LOCK, MANIFEST, SET_ASIDE, SETTINGS
from foresight.runtime import log
from foresight.workflow.placement import Conflict, check
from foresight.workflow.stage import Stage

_MARK = ".redo"  # in the `work` of the last stage to be made again, so it is there until the redo has finished


def to_redo(stages: Sequence[Stage], names: Sequence[str]) -> list[Stage]:
    """Returns the named stages, those in their folders and all that are made from them.

    It returns none if the same redo has begun and fits this command, which then resumes it.
    """
    named: list[Path] = []
    for name in names:
        if not (found := [stage.folder for stage in stages if name in (stage.name, stage.folder.name)]):
            known = dict.fromkeys(stage.folder.name if stage.model else stage.name for stage in stages)
            raise UserError(f"--redo: this command has no stage {name!r}. {suggest(name, known)}")
        named += found
    chosen: dict[Path, Stage] = {}
    for stage in stages:
        if any(map(stage.folder.is_relative_to, named)) or any(need.folder in chosen for need in stage.needs):
            chosen[stage.folder] = stage
    redone = list(chosen.values())
    return [] if redone and _has_begun(redone[-1], names, stages) else redone


def _has_begun(last: Stage, names: Sequence[str], stages: Sequence[Stage]) -> bool:
    mark = last.work / _MARK
    if not mark.exists() or mark.read_text() != json.dumps(sorted(names)):
        return False
    try:
        check(stages)
    except Conflict:
        return False
    return True


def redo(stages: Sequence[Stage], redone: Sequence[Stage], names: Sequence[str]) -> None:
    """Sets the `redone` stages aside, once it is certain that no other process works in any of them."""
    kept = [stage.folder for stage in stages if stage not in redone]
    folders = sorted(stage.folder for stage in redone if stage.folder.is_dir())
    parts = [part for folder in folders for part in _movable(folder, kept) if part.is_dir()]
    inner = [lock.parent for part in parts for lock in part.rglob(LOCK)]
    with ExitStack() as locks:
        for folder in dict.fromkeys([*folders, *inner]):
            locks.enter_context(locked(folder))
        for folder in folders:  # from the outermost, which takes the others along
            set_aside(folder, "is to be made again", kept)
    write_text(redone[-1].work / _MARK, json.dumps(sorted(names)))


def set_aside(folder: Path, reason: str, kept: Collection[Path]) -> None:
    """Moves a stage's results into a hidden folder in its own, except for the `kept` stages within it."""
    if not (parts := _movable(folder, kept)):
        return
    old = next(place for n in itertools.count(1) if not (place := folder / f"{SET_ASIDE}{n}").exists())
    log.info("%s %s. It moves to %s.", folder, reason, old.name)
    old.mkdir()
    if (folder / SETTINGS).exists():
        shutil.copyfile(folder / SETTINGS, old / SETTINGS)
    for path in sorted(parts, key=lambda path: path.name == MANIFEST):  # which goes last, so that a stop is harmless
        path.rename(old / path.name)


def _movable(folder: Path, kept: Collection[Path]) -> list[Path]:
    parts = (path for path in folder.glob("[!.]*") if path.name != SETTINGS)
    return [path for path in parts if not any(stage.is_relative_to(path) for stage in kept)]


def is_locked(folder: Path) -> bool:
    """Tells whether a process is working in the folder."""
    if not (folder / LOCK).is_file():
        return False
    with (folder / LOCK).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes out of a stage's folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire(timeout=0.5)  # the viewer holds it for a moment
    except Timeout as error:
        raise UserError(f"Another process is working in {folder}. Wait for it, or use another --out.") from error
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Use another --out.") from error
    with lock:
        yield
