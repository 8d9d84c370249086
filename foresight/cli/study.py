"""The `study` command."""

from __future__ import annotations

import itertools
import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from foresight.cli import render
from foresight.cli.choices import assignments_from
from foresight.errors import UserError, suggest
from foresight.evaluation.intervals import Curve
from foresight.io import Record, read_json, write_json, write_text
from foresight.planning.resources import check_extras
from foresight.resolve.choices import Choices
from foresight.runtime import log
from foresight.stages.common.run import check_name
from foresight.study.cells import Cell, check_metrics
from foresight.study.plan import Study, find_studies
from foresight.study.summary import TABLES, as_csv, paper_files, summarise
from foresight.study.workers import pending, run_cells
from foresight.workflow.redo import locked, set_aside


def study(args: Namespace) -> None:
    """Runs `study`: every arm on every seed that is not done, and then the comparison."""
    plans = find_studies(args.study)
    studies = {path.stem: _cells(args, path, plan, len(plans) > 1) for path, plan in plans.items()}
    waiting = {name: pending(cells) for name, cells in studies.items()}
    for cells in filter(None, waiting.values()):
        _check(cells[0])
    if args.dry_run:
        _print({name: _plan(studies[name], waiting[name]) for name in studies}, render.records_table, args.json)
    else:
        results = {name: _run(studies[name], waiting[name], args.jobs) for name in studies}
        _print(results, TABLES[args.format], args.json)


def _print(found: Mapping[str, list[Record]], as_table: Callable[[list[Record]], str], as_json: bool) -> None:
    """In a series, each study's rows go under its name."""
    if len(found) == 1:
        (rows,) = found.values()
        print(json.dumps(rows) if as_json else as_table(rows))
    elif as_table is as_csv:
        print(as_csv([row | {"study": name} for name, rows in found.items() for row in rows]), end="")
    elif as_json:
        print(json.dumps([row | {"study": name} for name, rows in found.items() for row in rows]))
    else:
        print("\n\n".join(f"{name}\n\n{as_table(rows)}" for name, rows in found.items()))


def _plan(cells: Sequence[Cell], waiting: Sequence[Cell]) -> list[Record]:
    return [{"arm": cell.arm, "seed": cell.seed, "state": "to do" if cell in waiting else "done"} for cell in cells]


def _run(cells: Sequence[Cell], waiting: Sequence[Cell], jobs: int | None) -> list[Record]:
    log.info("%d of %d runs to do. Logs and results go to %s", len(waiting), len(cells), cells[0].folder)
    if waiting:
        run_cells(waiting, jobs)
    return _write_results(cells, cells[0].folder)


def _check(cell: Cell) -> None:
    """Refuses at the start what would otherwise fail after hours. All cells have the same runtime and metrics."""
    runtime = cell.choices.resolve()[0].runtime
    if runtime.deepspeed or (runtime.processes or 1) > 1:
        raise UserError("Each of a study's runs has one process. To run more at once, use --jobs or --distribute.")
    check_extras(runtime)
    check_metrics(cell)


def _cells(args: Namespace, path: Path, plan: Study, in_series: bool) -> list[Cell]:
    for arm in args.arm or []:
        if arm not in plan.arms:
            raise UserError(f"The study has no arm {arm!r}. {suggest(arm, plan.arms)}")
    choices = Choices(plan.task, plan.model, args.preset or plan.preset, args.config, assignments_from(args))
    choices = replace(choices, recipes=args.recipe or plan.recipes).with_defaults(plan.settings, str(path))
    first = choices.resolve()[0].seed
    seeds = range(first, first + (args.seeds or plan.seeds))
    name = f"{args.name}-{path.stem}" if args.name and in_series else args.name or path.stem
    folder = args.out / "studies" / check_name(name)
    return [
        Cell(plan, choices, folder, arm, seed, first if plan.share_sft else seed, next_seed)
        for seed, next_seed in zip(seeds, [*seeds[1:], first], strict=True)
        for arm in plan.arms
        if not args.arm or arm in args.arm
    ]


def _is_part_of_stored(cells: Sequence[Cell], folder: Path) -> bool:
    """Tells whether the folder's tables cover these cells and more. If they cover others, they are set aside."""
    if not (folder / "seeds.json").exists():
        return False
    stored = read_json(folder / "seeds.json")
    old, new = {*itertools.product(stored["arms"], stored["seeds"])}, {(cell.arm, cell.seed) for cell in cells}
    if new < old and stored["arms"].keys() <= cells[0].study.arms.keys():
        return True
    if not old <= new:
        with locked(folder):
            set_aside(folder, "has the tables of other arms or seeds", list(folder.glob("seed-*/")))
    return False


def _write_results(cells: Sequence[Cell], folder: Path) -> list[Record]:
    from foresight.evaluation.plots import plot_curves, plot_intervals

    figures: dict[str, list[dict[str, float]]] = defaultdict(list)
    panels: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        figures[cell.arm].append(cell.figures())
        for title, curve in cell.curves().items():
            panels[title][cell.arm].append(curve)
    results = summarise(figures, [arm for arm in cells[0].study.compare_with if arm in figures])
    if _is_part_of_stored(cells, folder):
        return results
    write_json(folder / "results.json", results)
    write_json(folder / "seeds.json", {"seeds": sorted({cell.seed for cell in cells}), "arms": figures})
    for name, text in paper_files(results).items():
        write_text(folder / name, text)
    metrics = dict.fromkeys(result["metric"] for result in results)
    plot_intervals({m: {r["arm"]: r for r in results if r["metric"] == m} for m in metrics}, folder / "results.svg")
    if panels:
        budget = "games" if cells[0].study.has_offline_arm else "generated tokens"
        plot_curves(panels, folder / "curves.svg", budget)
        write_json(folder / "curves.json", {"budget": budget, "panels": panels})
    return results
