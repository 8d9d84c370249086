"""Runs a study's cells on Ray workers. A worker is sent the finished stages, and sends back those it made."""

import tempfile
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.records.manifest import MANIFEST, SETTINGS
from foresight.rollout.engines.cluster import RETRIES, Parcel, connect, pack_files, unpack_files, worker_shape
from foresight.study.cells import Cell
from foresight.workflow.stage import Stage, in_order

Goals = Callable[[Cell], Sequence[Stage]]


def run_remotely(
    work: Callable[[Cell], None], goals: Goals, cells: Sequence[Cell], runtime: RuntimeSettings
) -> Generator[None, None, None]:
    """Does the work for each cell on a worker, and yields as each ends."""
    ray, (workers, resources) = connect(), worker_shape(runtime)
    task = ray.remote(max_retries=RETRIES, **resources)(_work_apart)
    waiting, running = list(cells), list[object]()
    while waiting or running:
        while waiting and len(running) < workers:
            cell = waiting.pop(0)
            done = [stage for stage in in_order(goals(cell)) if stage.state == "done"]
            running.append(task.remote(work, cell, pack_files(cell.folder, _files(done))))
        (ended,), running = ray.wait(running)
        try:
            unpack_files(ray.get(ended), cells[0].folder)
        except UserError as error:
            raise UserError(f"On a Ray worker: {error.cause}") from error  # type: ignore[attr-defined]
        except ray.exceptions.WorkerCrashedError as error:
            raise UserError(f"A Ray worker died {RETRIES + 1} times on one run: {error}") from error
        yield


def _files(stages: Sequence[Stage]) -> list[Path]:
    return [file for stage in stages for file in (*stage.folder.glob("[!.]*"), stage.folder.parent / SETTINGS)]


def _work_apart(work: Callable[[Cell], None], cell: Cell, given: Parcel) -> Parcel:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="foresight-study-") as scratch:
        folder = Path(scratch)
        unpack_files(given, folder)
        work(replace(cell, folder=folder))
        made = [file for file in folder.rglob("[!.]*") if str(file.relative_to(folder)) not in given]
        return pack_files(folder, sorted(made, key=lambda file: file.name == MANIFEST))  # which vouch for the rest
