"""The state of a study's cells, read from its folder alone, for `status`, the page and the study itself."""

import getpass
import shutil
import subprocess
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from foresight.errors import UserError
from foresight.io import Record, read_json, write_json, write_text
from foresight.records.manifest import read_manifest
from foresight.workflow.redo import is_locked

CELLS = "cells.json"  # each cell's `model`, `task`, `arm` and `seed`, and the folders of its `stages` and its `goals`
SLURM_JOBS = "slurm/jobs.json"  # by a stage's folder, the id of the job that was last submitted for it
DONE, RUNNING, FAILED, QUEUED, TO_DO = "done", "running", "failed", "queued", "to do"
AXES = ("model", "task", "arm", "seed")
_FAILURE = ".failed"  # in a stage's folder, the message with which its job ended


def place_of(cell: Record) -> tuple[object, ...]:
    """Returns what tells a cell from the study's others."""
    return tuple(cell[axis] for axis in AXES)


def record_cells(study: Path, cells: Iterable[Record]) -> None:
    """Adds these cells to those that the study's folder knows."""
    known = read_json(study / CELLS) if (study / CELLS).exists() else []
    merged = list({place_of(cell): cell for cell in (*known, *cells)}.values())
    if merged != known:
        write_json(study / CELLS, merged)


def note_failure(folders: Sequence[Path], message: str) -> None:
    """Leaves the message in the first of a job's stages that is unfinished."""
    write_text(next((folder for folder in folders if not _is_finished(folder)), folders[-1]) / _FAILURE, message)


def forget_failure(folders: Iterable[Path]) -> None:
    """Clears what an earlier try at these stages has left."""
    for folder in folders:
        (folder / _FAILURE).unlink(missing_ok=True)


def queued_stages(study: Path) -> dict[str, str]:
    """Returns the stages whose jobs are waiting or running on Slurm, each with its job's id."""
    if not (study / SLURM_JOBS).exists() or not shutil.which("squeue"):
        return {}
    command = ["squeue", "--noheader", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise UserError(f"squeue cannot say which of the study's jobs are left: {answer.stderr.strip()}")
    return {stage: job for stage, job in read_json(study / SLURM_JOBS).items() if job in answer.stdout.split()}


def cell_states(study: Path) -> list[Record]:
    """Returns each cell with its `state`, and with the `problem` of one that has failed."""
    queued = queued_stages(study)
    return [{axis: cell[axis] for axis in AXES} | _state(study, cell, queued) for cell in read_json(study / CELLS)]


def describe_failure(cell: Record) -> str:
    """Names a cell, with its `problem`."""
    return "{model} on {task}, {arm}, seed {seed}: {problem}".format(**cell)


def _state(study: Path, cell: Record, queued: Collection[str]) -> Record:
    if all(_is_finished(study / goal) for goal in cell["goals"]):
        return {"state": DONE, "problem": ""}
    left = [study / stage for stage in cell["stages"] if not _is_finished(study / stage)]
    if failures := [folder / _FAILURE for folder in left if (folder / _FAILURE).exists() and not is_locked(folder)]:
        return {"state": FAILED, "problem": failures[0].read_text(encoding="utf-8")}
    is_queued = any(stage in queued for stage in cell["stages"])
    return {"state": RUNNING if any(map(is_locked, left)) else QUEUED if is_queued else TO_DO, "problem": ""}


def _is_finished(folder: Path) -> bool:
    manifest = read_manifest(folder)
    return bool(manifest and manifest.finished)
