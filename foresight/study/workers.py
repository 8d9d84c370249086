"""Runs a study's cells side by side, in worker processes."""

import contextlib
import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch

from foresight.errors import UserError
from foresight.models.loading import pick_device
from foresight.pipeline.stage import Stage, check, execute, in_order
from foresight.progress import log, progress_bar
from foresight.study.cells import Cell


def pending(cells: Sequence[Cell]) -> list[Cell]:
    """Also refuses, before any work, cells whose folders hold something else."""
    plans = [in_order(cell.stages()[1].stages) for cell in cells]
    for stages in plans:
        check(stages)
    return [cell for cell, stages in zip(cells, plans, strict=True) if any(stage.state != "done" for stage in stages)]


def run_cells(cells: Sequence[Cell], jobs: int | None) -> None:
    cores = os.cpu_count() or 1
    on_cpu = pick_device(cells[0].choices.resolve()[0].runtime).type == "cpu"
    jobs = jobs or (cores if on_cpu else 1)
    starts = list({cell.sft_seed: cell for cell in cells}.values())
    context = multiprocessing.get_context("spawn")
    # One thread each, however many jobs there are, so that the results do not depend on --jobs.
    with ProcessPoolExecutor(jobs, context, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        _map(pool, _make_sft, starts, "SFT")
        _map(pool, _run_cell, cells, "arms")


def _map(pool: ProcessPoolExecutor, work: Callable[[Cell], None], cells: Sequence[Cell], title: str) -> None:
    futures = [pool.submit(work, cell) for cell in cells]
    try:
        with progress_bar(title, len(cells), "run") as bar:
            for future in as_completed(futures):
                future.result()
                bar.update()
    except BrokenProcessPool as error:
        raise UserError("A worker died, perhaps for lack of memory. Resume with fewer --jobs.") from error
    finally:
        for future in futures:
            future.cancel()


def _make_sft(cell: Cell) -> None:
    _execute(cell, [cell.planner().sft()], cell.sft_seed, "start")


def _run_cell(cell: Cell) -> None:
    _execute(cell, cell.stages()[1].stages, cell.seed, cell.name)


def _execute(cell: Cell, goals: Sequence[Stage], seed: int, name: str) -> None:
    with _logging_to(cell.out / "logs" / f"{name}.log"):
        execute(in_order(goals), seed, cell.choices.resolve()[0].pick("runtime"))


@contextlib.contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file, contextlib.redirect_stderr(file):
        handler = logging.StreamHandler(file)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield
        finally:
            log.removeHandler(handler)
