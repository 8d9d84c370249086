"""The commands that run a model's stages."""

import json
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from foresight.cli import render
from foresight.cli.bench import bench_tables
from foresight.cli.choices import choices_from
from foresight.cli.report import report_text
from foresight.config.loading import NO_PRESET
from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.evaluation.harness import LM_EVAL
from foresight.evaluation.report import collect
from foresight.games.gamabench import GAMABENCH
from foresight.models.source import find_source
from foresight.runtime import ranks
from foresight.stages.base import Stage, in_order
from foresight.stages.bench import Bench
from foresight.stages.evaluation import scripted_results
from foresight.stages.execution import check_dry_run, execute_run
from foresight.stages.freshness import check
from foresight.stages.harness import harness_stages
from foresight.stages.planner import Planner
from foresight.stages.run import Run
from foresight.stages.runner import execute, redo


def make(args: Namespace) -> None:
    """Runs `sft`, `episodes`, `trainset` or `train`."""

    def plan() -> tuple[Run, Stage]:
        planner = planner_for(args, may_branch=bool(args.name))
        if args.command != "train":
            return planner.run, getattr(planner, args.command)(args.name, args.start)
        return planner.run, planner.train(args.algo, args.online, args.name, args.iterations, args.start)

    set_aside(args, lambda: [plan()[1]])
    run, goal = plan()
    deliver(args, run.config, goal, run)


def evaluate(args: Namespace) -> None:
    """Runs `eval`."""
    if args.task.strip().casefold() == GAMABENCH.casefold():
        _bench(args)
        return
    if args.task.strip().casefold().startswith(LM_EVAL):
        _harness(args)
        return
    evaluation = planner_for(args).evaluation(args.checkpoint, args.name, args.exploit)
    set_aside(args, lambda: evaluation.stages)
    if carry_out(args, evaluation.run.config, evaluation.stages, evaluation.run):
        print(json.dumps(evaluation.results()) if args.json else render.evaluation(evaluation.results()))


def demo(args: Namespace) -> None:
    """Runs every stage, and prints one table and a game."""
    set_aside(args, lambda: planner_for(args).demo().stages)
    evaluation = planner_for(args).demo()
    if carry_out(args, evaluation.run.config, evaluation.stages, evaluation.run):
        results = evaluation.results() + scripted_results(evaluation.run)
        print(json.dumps(results) if args.json else render.demo(results, *evaluation.sample_game()))


def _bench(args: Namespace) -> None:
    if args.exploit:
        raise UserError("--exploit is for one of the games, such as `Bar`, and not for GAMABench as a whole.")
    bench = Bench.open(args.model, partial(choices_from, args), args.out)
    stages = bench.stages(args.checkpoint, args.name)
    set_aside(args, lambda: stages)
    if carry_out(args, bench.config, stages, bench.run):
        results = bench.results(stages)
        print(json.dumps(results) if args.json else bench_tables(results))


def _harness(args: Namespace) -> None:
    if args.exploit or args.seat:
        raise UserError("lm-eval plays no games, so it has no use for --exploit or --seat.")
    config = replace(choices_from(args), task="RSA", preset=NO_PRESET).resolve()[0]  # no game's settings are read
    stages = harness_stages(find_source(args.model), args.task, config, args.out, args.checkpoint, args.name)
    set_aside(args, lambda: stages)
    if carry_out(args, config, stages, None):
        results = collect([stage.folder for stage in stages])
        print(json.dumps(results) if args.json else report_text(results, "text").rstrip())


def planner_for(args: Namespace, may_branch: bool = False) -> Planner:
    """Opens the model and the task that the arguments name."""
    source = find_source(args.model)
    choices = choices_from(args, source.name)
    choices.resolve(vars(args).get("algo"))  # a slip is reported before a new model takes its seconds to check
    return Planner(source, choices, args.out, may_branch)


def set_aside(args: Namespace, goals: Callable[[], Sequence[Stage]]) -> None:
    """Does what --redo asks, once, however many processes run the command."""
    if args.redo and not args.launched and ranks.is_first():
        redo(in_order(goals()), args.redo)


def deliver(args: Namespace, config: Config, goal: Stage, run: Run | None) -> None:
    """Makes the stage, prints its folder, and with --push uploads it."""
    if (args.repo or args.public) and not args.push:
        raise UserError("--repo and --public go with --push.")
    user = _hub_user(args) if args.push else None
    if not carry_out(args, config, [goal], run):
        return
    found = {"stage": goal.name, "folder": str(goal.folder)}
    if user:
        from foresight.hub.publish import export, export_data

        made = export(run, goal.folder, user, args.repo) if run else export_data(goal.folder, user, args.repo)
        found["url"] = made.upload(args.public)
    print(json.dumps(found) if args.json else "\n".join(list(found.values())[1:]))


def _hub_user(args: Namespace) -> str | None:
    from foresight.hub.upload import check_repo, logged_in_user

    check_repo(args.repo)
    return None if args.dry_run or args.launched else logged_in_user()


def carry_out(args: Namespace, config: Config, goals: Sequence[Stage], run: Run | None) -> bool:
    """Makes the goals, or with --dry-run prints their plan. Returns whether this process has results to print."""
    stages = in_order(goals)
    check(stages)
    if args.dry_run:
        if run:
            check_dry_run(run, stages)
        plan = [{"stage": s.name, "state": s.state, "folder": str(s.folder), "settings": s.settings} for s in stages]
        print(json.dumps(plan) if args.json else render.plan_table(plan))
    elif run or any(stage.plays for stage in stages):
        execute_run(config, run, stages, args.again)
    else:
        execute(stages, config)
    return not args.dry_run and not args.launched and ranks.is_first()
