"""The `study` command."""

from __future__ import annotations

import itertools
import json
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from foresight.cli import render
from foresight.cli.choices import assignments_from
from foresight.errors import UserError
from foresight.evaluation.study_tables import FORMATS, as_csv
from foresight.io import Record
from foresight.models.source import find_source, without_the_hub
from foresight.resolve.choices import Choices
from foresight.runtime import log, usable_cores
from foresight.stages.common.run import check_name
from foresight.study.cells import Cell, CellPlan, Opened
from foresight.study.checks import check_cells
from foresight.study.jobs import Pending, jobs_of, pending_stages
from foresight.study.plan import Study, find_studies
from foresight.study.results import Results, gather
from foresight.workflow.grid import DONE, TO_DO, forget_failure, place_of, record_cells

_ON_A_CPU = ("cpu", "smoke")  # presets


def study(args: Namespace) -> None:
    """Runs `study`: every cell that is not done, and then the comparison."""
    files = find_studies(args.study)
    plans = {path.stem: _plan(args, path, written, len(files) > 1) for path, written in files.items()}
    pending = {name: pending_stages(own) for name, own in plans.items()}
    for waiting in filter(None, map(_waiting, pending.values())):
        check_cells(waiting)
    if args.dry_run:
        _dry_run(args, plans, pending)
        return
    user = _hub_user() if args.push else None
    found = {name: _run(args, plans[name], pending[name]) for name in plans}
    with_cost = not args.json and args.format in ("text", "markdown")
    _print({name: one.rows + one.costs * with_cost for name, one in found.items()}, FORMATS[args.format], args.json)
    if user:
        for name, results in found.items():
            _push(results.finished, len(plans[name]), user, args.public)
    if failures := [line for one in found.values() for line in one.failures]:
        heading = f"{len(failures)} of the cells failed. The same command tries them again."
        raise UserError("\n".join([heading, *failures]))


def _plan(args: Namespace, path: Path, written: Study, in_series: bool) -> list[CellPlan]:
    plan = written.with_parts(args.model, args.task, args.arm)
    name = f"{args.name}-{path.stem}" if args.name and in_series else args.name or path.stem
    folder, plans, opened = args.out / "studies" / check_name(name), list[CellPlan](), Opened()
    for model, task in itertools.product(plan.models, plan.tasks):
        source = without_the_hub(find_source(model)) if args.gpus else find_source(model)
        choices = Choices(task, source.name, args.preset or plan.preset, args.config, assignments_from(args))
        choices = replace(choices, recipes=args.recipe or plan.recipes).with_defaults(plan.settings, str(path))
        first = choices.resolve()[0].seed
        seeds = range(first, first + (args.seeds or plan.seeds))
        for seed, next_seed in zip(seeds, [*seeds[1:], first], strict=True):
            for arm in plan.chosen_arms(args.arm):
                cell = Cell(plan, choices, folder, source, arm, seed, first if plan.share_sft else seed, next_seed)
                plans.append(cell.plan(opened))
    for place, count in Counter(place_of(one.axes) for one in plans).items():
        if count > 1:
            raise UserError(f"The study has {place[0]} on {place[1]} twice. Models in folders need different names.")
    return plans


def _waiting(pending: Mapping[str, Pending]) -> list[CellPlan]:
    return list({id(plan): plan for one in pending.values() for plan in one.plans}.values())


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


def _run(args: Namespace, plans: Sequence[CellPlan], pending: dict[str, Pending]) -> Results:
    folder, waiting = plans[0].cell.folder, _waiting(pending)
    log.info("%d of %d cells to do. Logs and results go to %s", len(waiting), len(plans), folder)
    for plan in waiting:
        plan.store_settings()
    folders = ({"stages": [*map(p.relative, p.stages)], "goals": [*map(p.relative, p.goals)]} for p in plans)
    record_cells(folder, [plan.axes | own for plan, own in zip(plans, folders, strict=True)])
    if waiting:
        _make(args, pending, waiting[0])
    return gather(plans, _waiting(pending_stages(waiting)))


def _make(args: Namespace, pending: dict[str, Pending], first: CellPlan) -> None:
    from foresight.hardware.devices import pick_device
    from foresight.study import remote, slurm, workers

    runtime = first.run.config.runtime
    # Ray runs whole jobs, and a job samples for itself.
    alone = {"runtime.workers": None}
    jobs = [replace(j, cell=replace(j.cell, choices=j.cell.choices.with_overrides(alone))) for j in jobs_of(pending)]
    if args.slurm is not None:
        on_a_gpu = runtime.device != "cpu" and first.cell.choices.layered().preset not in _ON_A_CPU
        slurm.submit(jobs, first.cell.folder, slurm.sbatch_options(args.slurm, on_a_gpu))
        return
    forget_failure(folder for job in jobs for folder in job.folders)
    count = args.jobs or (usable_cores() if pick_device(runtime).type == "cpu" else 1)
    workers.run_jobs(jobs, remote.RayWorkers(runtime) if runtime.workers else workers.LocalWorkers(count))


def _hub_user() -> str:
    from foresight.hub.upload import logged_in_user

    return logged_in_user()


def _push(finished: Sequence[CellPlan], cells: int, user: str, public: bool) -> None:
    from foresight.study.publish import exports

    if len(finished) < cells:
        log.warning("%d cells are unfinished, and are not uploaded.", cells - len(finished))
    for made in exports(finished, user):
        log.info("Uploaded %s", made.upload(public))


def _dry_run(
    args: Namespace, plans: Mapping[str, Sequence[CellPlan]], pending: Mapping[str, dict[str, Pending]]
) -> None:
    from foresight.hardware.machine import Machine
    from foresight.planning.forecast import Cost, Forecast, total

    runtime = next(iter(plans.values()))[0].run.config.runtime
    machine = Machine.described(args.gpus, runtime) if args.gpus else Machine.here(runtime)
    forecast, by_kind, by_cell = Forecast(machine, threads=1), defaultdict(list), defaultdict(list)
    for one in (one for own in pending.values() for one in own.values()):
        cost = forecast.of_stage(one.stage, one.plans[0].run.base)
        by_kind[one.stage.name].append(cost)
        for plan in one.plans:  # which split what they share
            by_cell[id(plan)].append((cost or Cost()) * (1 / len(one.plans)))

    def row(plan: CellPlan) -> Record:
        about = plan.axes | {"state": TO_DO if id(plan) in by_cell else DONE}
        return about | total(by_cell.get(id(plan), ())).as_record() | {"rates": forecast.basis}

    rows = {name: [*map(row, own)] for name, own in plans.items()}
    _print(rows, render.study_plan, args.json)
    if by_kind and not args.json:
        models = {plan.run.base.name: plan.run for own in plans.values() for plan in own}
        by_kind["download"] = [forecast.download(run.base, run.config) for run in models.values()]
        at_once = args.jobs or (usable_cores() if machine.device == "cpu" else machine.processes if args.gpus else 1)
        print(f"\n{render.forecast(by_kind, forecast.basis, at_once)}")
