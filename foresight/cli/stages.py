"""The commands that run a model's stages."""

import json
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from foresight.cli import render
from foresight.cli.choices import choices_from
from foresight.cli.render import bench_tables
from foresight.cli.report import report_text
from foresight.errors import UserError
from foresight.evaluation.harness import LM_EVAL
from foresight.evaluation.report import collect
from foresight.games.gamabench import GAMABENCH
from foresight.io import Record
from foresight.models.source import find_source
from foresight.planning.evaluation import Evaluation
from foresight.planning.execution import Goal, Plan, carry_out, check_plan
from foresight.planning.planner import Planner
from foresight.resolve.choices import DEFAULT
from foresight.resolve.presets import NO_PRESET
from foresight.rollout.players.endpoint import ENDPOINT
from foresight.runtime import ranks
from foresight.stages.bench import Bench
from foresight.stages.evaluation import scripted_results
from foresight.stages.harness import harness_stages
from foresight.workflow.stage import Stage


def make(args: Namespace) -> None:
    """Runs `sft`, `episodes`, `trainset` or `train`."""

    def plan() -> Plan[Stage]:
        planner = planner_for(args)
        if args.command == "train":
            return planner.plan(planner.train(args.algo, args.online, args.name, args.iterations, args.start))
        return planner.plan(getattr(planner, args.command)(args.name, args.start))

    deliver(args, plan)


def evaluate(args: Namespace) -> None:
    """Runs `eval`."""
    if args.task.strip().casefold() == GAMABENCH.casefold():
        _bench(args)
    elif args.task.strip().casefold().startswith(LM_EVAL):
        _harness(args)
    else:
        _panels(args)


def _panels(args: Namespace) -> None:
    def plan() -> Plan[Evaluation]:
        planner = planner_for(args)
        return planner.plan(planner.evaluation(args.checkpoint, args.name, args.exploit, args.player))

    if found := perform(args, plan):
        task = found.run.task  # a paired measure is read beside the scripts' own, unless that would cost replies
        controls = any(game.paired for game in task.games) and not any(map(task.fixed_players, task.settings))
        results = found.results() + (scripted_results(found.run) if controls else [])
        print(json.dumps(results) if args.json else render.evaluation(results))


def demo(args: Namespace) -> None:
    """Runs every stage, and prints one table and a game."""
    if evaluation := perform(args, lambda: (planner := planner_for(args)).plan(planner.demo())):
        results = evaluation.results() + scripted_results(evaluation.run)
        print(json.dumps(results) if args.json else render.demo(results, *evaluation.sample_game()))


def _bench(args: Namespace) -> None:
    if args.exploit or args.player:
        raise UserError(
            "--exploit and --player are for one of the games, such as `Bar`, and not for GAMABench as a whole."
        )

    def plan() -> Plan[tuple[Bench, list[Stage]]]:
        if args.model.startswith(ENDPOINT):
            bench = Bench.of_endpoint(args.model, choices_from(args), args.out)
            stages = bench.stages(args.checkpoint, args.name)
            return Plan((bench, stages), stages, bench.config, sources=choices_from(args).layered().sources)
        planner = planner_for(args)
        bench = Bench.of_run(planner.for_evaluation(args.name))
        stages = bench.stages(args.checkpoint, args.name)
        return Plan((bench, stages), stages, bench.config, bench.run, planner.store_settings)

    if found := perform(args, plan):
        results = found[0].results(found[1])
        print(json.dumps(results) if args.json else bench_tables(results))


def _harness(args: Namespace) -> None:
    if args.exploit or args.seat or args.player:
        raise UserError("lm-eval plays no games, so it has no use for --exploit, --player or --seat.")
    choices = replace(choices_from(args), task="RSA", preset=NO_PRESET)  # no game's settings are read
    stages = harness_stages(find_source(args.model), args.task, choices, args.out, args.checkpoint, args.name)
    if perform(args, lambda: Plan(stages, stages, choices.resolve()[0], sources=choices.layered().sources)):
        results = collect([stage.folder for stage in stages])
        print(json.dumps(results) if args.json else report_text(results, "text").rstrip())


def planner_for(args: Namespace) -> Planner:
    """Opens the model and the task that the arguments name."""
    source = find_source(args.model)
    return Planner(source, choices_from(args, source.name), args.out)


def deliver(args: Namespace, make_plan: Callable[[], Plan[Stage]]) -> None:
    """Makes one stage, prints its folder, and with --push uploads it."""
    if (args.repo or args.public) and not args.push:
        raise UserError("--repo and --public go with --push.")
    user = _hub_user(args) if args.push else None
    if goal := perform(args, make_plan):
        found = {"stage": goal.name, "folder": str(goal.folder)}
        if user:
            from foresight.hub.publish import export, export_data

            run = getattr(goal, "run", None)
            made = export(run, goal.folder, user, args.repo) if run else export_data(goal.folder, user, args.repo)
            found["url"] = made.upload(args.public)
        print(json.dumps(found) if args.json else "\n".join(list(found.values())[1:]))


def _hub_user(args: Namespace) -> str | None:
    from foresight.hub.upload import check_repo, logged_in_user

    check_repo(args.repo)
    return None if args.dry_run or args.launched else logged_in_user()


def perform(args: Namespace, make_plan: Callable[[], Plan[Goal]]) -> Goal | None:
    """Carries out the plan, or with --dry-run prints it. Returns its goal if this process has results to print."""
    if args.dry_run:
        _dry_run(make_plan(), args.json)
        return None
    goal = carry_out(make_plan, args.again, [] if args.launched else args.redo or [])
    return goal if ranks.is_first() and not args.launched else None


def _dry_run(plan: Plan[Goal], as_json: bool) -> None:
    to_do = check_plan(plan)
    rows, estimate = {stage.folder: _planned(stage, plan) for stage in plan.stages}, []
    if plan.run and to_do:
        from foresight.hardware.machine import Machine
        from foresight.planning.forecast import Forecast

        forecast, by_kind = Forecast(Machine.here(plan.config.runtime)), defaultdict(list)
        for stage in to_do:
            by_kind[stage.name].append(cost := forecast.of_stage(stage, plan.run.base))
            rows[stage.folder] |= cost.as_record() | {"rates": forecast.basis} if cost else {}
        devices = 1 if forecast.machine.device == "cpu" else forecast.machine.processes
        estimate = [render.forecast(by_kind, forecast.basis, devices)]
    print(json.dumps([*rows.values()]) if as_json else "\n\n".join([render.plan_table([*rows.values()]), *estimate]))


def _planned(stage: Stage, plan: Plan[Goal]) -> Record:
    run, runtime = getattr(stage, "run", plan.run), plan.config.pick("runtime")
    sources = run.sources if run else plan.sources
    known = plan.config.flat().keys() & {*stage.settings, *runtime}
    about = {"stage": stage.name, "state": stage.state, "folder": str(stage.folder), "settings": stage.settings}
    return about | {"runtime": runtime, "sources": {key: sources.get(key, DEFAULT) for key in sorted(known)}}
