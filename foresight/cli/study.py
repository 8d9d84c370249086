"""The `study` command."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from foresight.cli import render
from foresight.cli.choices import assignments_from
from foresight.config.loading import Choices
from foresight.errors import UserError, suggest
from foresight.evaluation.plots import Curve, plot_curves
from foresight.io.files import Record, write_json, write_text
from foresight.runtime.progress import log
from foresight.stages.run import check_name
from foresight.study.cells import Cell
from foresight.study.plan import find_study
from foresight.study.summary import summarise
from foresight.study.workers import pending, run_cells


def study(args: Namespace) -> None:
    cells = _cells(args)
    waiting, folder = pending(cells), cells[0].folder
    if args.dry_run:
        plan = [{"arm": cell.arm, "seed": cell.seed, "state": "to do" if cell in waiting else "done"} for cell in cells]
        print(json.dumps(plan) if args.json else render.records_table(plan))
        return
    log.info("%d of %d runs to do. Logs and results go to %s", len(waiting), len(cells), folder)
    if waiting:
        run_cells(waiting, args.jobs)
    results = _write_results(cells, folder)
    print(json.dumps(results) if args.json else render.study_table(results))


def _cells(args: Namespace) -> list[Cell]:
    path, plan = find_study(args.study)
    for arm in args.arm or []:
        if arm not in plan.arms:
            raise UserError(f"The study has no arm {arm!r}. {suggest(arm, plan.arms)}")
    choices = Choices(plan.task, plan.model, args.preset or plan.preset, args.config, assignments_from(args))
    choices = choices.with_defaults(plan.settings, str(path))
    first = choices.resolve()[0].seed
    seeds = range(first, first + (args.seeds or plan.seeds))
    folder = args.out / "studies" / check_name(args.name or path.stem)
    return [
        Cell(plan, choices, folder, arm, seed, first if plan.share_sft else seed, next_seed)
        for seed, next_seed in zip(seeds, [*seeds[1:], first], strict=True)
        for arm in plan.arms
        if not args.arm or arm in args.arm
    ]


def _write_results(cells: Sequence[Cell], folder: Path) -> list[Record]:
    figures: dict[str, list[dict[str, float]]] = defaultdict(list)
    panels: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        figures[cell.arm].append(cell.figures())
        for title, curve in cell.curves().items():
            panels[title][cell.arm].append(curve)
    results = summarise(figures, [arm for arm in cells[0].study.compare_with if arm in figures])
    write_json(folder / "results.json", results)
    write_json(folder / "seeds.json", {"seeds": sorted({cell.seed for cell in cells}), "arms": figures})
    write_text(folder / "results.md", render.study_table(results, "github") + "\n")
    if panels:
        plot_curves(panels, folder / "curves.svg")
    return results
