"""Runs a study's cells side by side, in worker processes."""

import contextlib
import logging
import multiprocessing
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path

from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.records.manifest import write_settings
from foresight.resolve.storing import of_experiment
from foresight.runtime import exit_with_parent, log, progress_bar, stopping, usable_cores
from foresight.stages.sft import SftStage
from foresight.study.cells import Cell
from foresight.workflow.placement import check
from foresight.workflow.runner import execute
from foresight.workflow.stage import Stage, in_order


def pending(cells: Sequence[Cell]) -> list[Cell]:
    """Returns the cells that have work left, and refuses any whose folders hold something else."""
    return [cell for cell in cells if check(in_order([*_arm_goals(cell), *cell.across_seeds()]))]


def run_cells(cells: Sequence[Cell], jobs: int | None) -> None:
    """Makes each seed's SFT, and then the arms, `jobs` at a time."""
    from foresight.hardware.devices import pick_device
    from foresight.study.remote import run_remotely

    runtime = cells[0].choices.resolve()[0].runtime
    cells = [_without_workers(cell) for cell in cells]
    starts = list({cell.sft_seed: cell for cell in cells}.values())
    jobs = jobs or (usable_cores() if pick_device(runtime).type == "cpu" else 1)
    phases = [("SFT", _make_sft, _sft_goals, starts), ("arms", _run_cell, _arm_goals, cells)]
    phases += [("across seeds", _cross_seeds, _crossing_goals, cells)] if cells[0].study.crosses_seeds else []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker) as pool:
        for title, work, goals, batch in phases:
            endings = run_remotely(work, goals, batch, runtime) if runtime.workers else _run_here(pool, work, batch)
            with progress_bar(title, len(batch), "run") as bar, contextlib.closing(endings):
                for _ in endings:
                    bar.update()


def _start_worker() -> None:
    import torch

    torch.set_num_threads(1)  # however many jobs there are, so that the results do not depend on --jobs
    exit_with_parent()


def _without_workers(cell: Cell) -> Cell:
    """Ray runs whole cells, and a cell samples for itself."""
    return replace(cell, choices=cell.choices.with_overrides({"runtime.workers": None}))


def _run_here(
    pool: ProcessPoolExecutor, work: Callable[[Cell], None], cells: Sequence[Cell]
) -> Generator[None, None, None]:
    futures = [pool.submit(work, cell) for cell in cells]
    try:
        for future in as_completed(futures):
            yield future.result()
    except KeyboardInterrupt:
        for worker in multiprocessing.active_children():
            worker.terminate()  # upon which it saves
        raise
    except BrokenProcessPool as error:
        raise UserError("A worker died, perhaps for lack of memory. Resume with fewer --jobs.") from error
    finally:
        for future in futures:
            future.cancel()


def _sft_goals(cell: Cell) -> list[Stage]:
    return [cell.start()]


def _arm_goals(cell: Cell) -> list[Stage]:
    return cell.stages()[1].stages


def _crossing_goals(cell: Cell) -> list[Stage]:
    return [*cell.across_seeds()]


def _cross_seeds(cell: Cell) -> None:
    _execute(cell, _crossing_goals(cell), cell.stages()[1].run.config, cell.name)


def _make_sft(cell: Cell) -> None:
    sft = cell.start()
    write_settings(sft.run.folder, of_experiment(sft.run.choices))
    _execute(cell, [sft], sft.config, "start")


def _run_cell(cell: Cell) -> None:
    made, evaluation = cell.stages()
    if not isinstance(made, SftStage):
        online = not cell.study.arms[cell.arm].offline
        write_settings(made.folder, of_experiment(made.run.choices, cell.study.algorithm(cell.arm), online))
    _execute(cell, evaluation.stages, evaluation.run.config, cell.name)


def _execute(cell: Cell, goals: Sequence[Stage], config: Config, name: str) -> None:
    if stopping.requested():  # this cell was already waiting in the worker's queue
        raise KeyboardInterrupt
    with _logging_to(cell.out / "logs" / f"{name}.log"), stopping.catching_signals():
        execute(in_order(goals), config)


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
