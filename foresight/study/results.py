"""Gathers a study's results from its cells, and writes its tables and figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from foresight.errors import UserError
from foresight.evaluation import study_tables
from foresight.evaluation.intervals import Curve
from foresight.io import Record, read_json, write_json, write_text
from foresight.records.manifest import COSTS, CURVES, RESULTS, SEEDS
from foresight.records.migrations import migrate_study_seeds
from foresight.study.cells import CellPlan
from foresight.study.figures import cost, curves, figures
from foresight.study.summary import CellResult, summarise
from foresight.workflow.grid import CELLS, DONE, FAILED, SLURM_JOBS, TO_DO, cell_states, describe_failure, place_of
from foresight.workflow.redo import locked, set_aside


@dataclass(frozen=True)
class Results:
    """A study's rows, those of what its arms cost, and a line on each cell that has failed."""

    rows: list[Record]
    costs: list[Record]
    failures: list[str]
    finished: list[CellPlan]  # those with no stage left to run


def gather(plans: Sequence[CellPlan], unfinished: Sequence[CellPlan]) -> Results:
    """Reads the cells, and stores the tables unless the folder has those of these cells and more."""
    folder, study = plans[0].cell.folder, plans[0].cell.study
    states = {place_of(cell): cell for cell in cell_states(folder)} if unfinished else {}
    left = {place_of(plan.axes): states[place_of(plan.axes)] for plan in unfinished}
    cells, costs, done, failures = list[CellResult](), list[CellResult](), list[CellPlan](), list[str]()
    for plan in plans:
        cell, problem = _read(plan, left.get(place_of(plan.axes)))
        cells.append(cell)
        costs.append(replace(cell, evaluations=[study_tables.COST], figures=cost(plan) if cell.state == DONE else ()))
        done += [plan] * (cell.state == DONE)
        failures += [describe_failure(plan.axes | {"problem": problem})] if problem else []
    finished = [plan for plan in plans if place_of(plan.axes) not in left]
    results = Results(summarise(cells, study.compare_with), summarise(costs), failures, finished)
    if not _is_part_of_stored(plans, folder):
        _write(results, cells, done, folder)
    return results


def _read(plan: CellPlan, unfinished: Record | None) -> tuple[CellResult, str]:
    """Returns the cell's result, and why it has failed if it has."""
    cell = CellResult(plan.axes, DONE, list(plan.evaluations))
    if unfinished:  # if its folders look done, they are of earlier weights
        return replace(cell, state=TO_DO if unfinished["state"] == DONE else unfinished["state"]), unfinished["problem"]
    try:
        return replace(cell, figures=figures(plan)), ""
    except UserError as error:
        return replace(cell, state=FAILED), str(error)


def _is_part_of_stored(plans: Sequence[CellPlan], folder: Path) -> bool:
    """Tells whether the folder's tables cover these cells and more. If they cover others, they are set aside."""
    if not (folder / SEEDS).exists():
        return False
    stored = migrate_study_seeds(read_json(folder / SEEDS), plans[0].axes)["cells"]
    old, new = {*map(place_of, stored)}, {place_of(plan.axes) for plan in plans}
    if new < old and {cell["arm"] for cell in stored} <= plans[0].cell.study.arms.keys():
        return True
    if not old <= new:
        kept = [*folder.glob("seed-*/"), folder / "logs", folder / CELLS, folder / SLURM_JOBS]
        with locked(folder):
            set_aside(folder, "has the tables of other cells", kept)
    return False


def _write(results: Results, cells: Sequence[CellResult], done: Sequence[CellPlan], folder: Path) -> None:
    rows, both = results.rows, results.rows + results.costs
    files = {
        "results.md": study_tables.FORMATS["markdown"](both) + "\n",
        "results.csv": study_tables.as_csv(rows),
        "results.tex": study_tables.as_latex(rows),
        "preview.tex": study_tables.as_document(both),
    }
    if results.costs:
        files |= {"cost.csv": study_tables.as_csv(results.costs), "cost.tex": study_tables.as_latex(results.costs)}
    for name, text in files.items():
        write_text(folder / name, text)
    arm_of, metric_of = study_tables.labels(rows)
    by_arm: dict[str, list[Record]] = defaultdict(list)
    for cell in cells:
        by_arm[arm_of(cell.axes)].append({metric_of(row): row["mean"] for row in cell.figures})
    seeds = {"seeds": sorted({cell.axes["seed"] for cell in cells}), "arms": by_arm, "cells": [c.axes for c in cells]}
    write_json(folder / SEEDS, seeds)
    write_json(folder / COSTS, results.costs)
    is_drawn = (folder / "results.pdf").exists() and (folder / RESULTS).exists() and read_json(folder / RESULTS) == rows
    if done and not is_drawn:  # which takes seconds
        _draw(rows, done, folder)
    write_json(folder / RESULTS, rows)


def _draw(rows: Sequence[Record], done: Sequence[CellPlan], folder: Path) -> None:
    from foresight.evaluation.plots import plot_curves, plot_intervals

    arm_of, metric_of = study_tables.labels(rows)
    intervals: dict[str, dict[str, Record]] = defaultdict(dict)
    for row in (row for row in rows if row["mean"] is not None):
        intervals[metric_of(row)][arm_of(row)] = row
    if intervals:
        plot_intervals(intervals, folder / "results.svg")
    whole = {arm_of(row) for row in rows if row["state"] == DONE}
    panels: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for plan in (plan for plan in done if arm_of(plan.axes) in whole):
        for title, curve in curves(plan).items():
            panels[arm_of(plan.axes | {"arm": title})][plan.cell.arm].append(curve)
    if panels:
        budget = "games" if done[0].cell.study.has_offline_arm else "generated tokens"
        plot_curves(panels, folder / "curves.svg", budget)
        write_json(folder / CURVES, {"budget": budget, "panels": panels})
