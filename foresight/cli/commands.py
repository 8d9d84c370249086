"""From parsed arguments to stages, and from their results to standard output."""

import json
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from foresight.bridges.export import export
from foresight.bridges.imports import judge_game
from foresight.cli import render
from foresight.cli.bench import bench_tables
from foresight.errors import UserError
from foresight.files import read_records
from foresight.games.gamabench import GAMABENCH
from foresight.games.gamabench.params import TableSettings
from foresight.games.gamabench.saved import score_saved
from foresight.models.source import find_source
from foresight.pipeline.config import LEAGUE, Choices, Config
from foresight.pipeline.data import data_stage
from foresight.pipeline.stage import Stage, check, execute, in_order
from foresight.web.games import game_server


def dispatch(args: Namespace) -> None:
    if args.command == "judge":
        _judge(args)
    elif args.command == "study":
        from foresight.cli.study import study  # imports torch

        study(args)
    elif args.command == "export":
        print(export(args.episodes, args.to, args.format))
    elif args.command == "host":
        _, task = Choices(args.task, preset="gpu", file=args.config, assignments=args.set).resolve()
        with game_server(task, args.host, args.port) as server:
            print(server.url, flush=True)
            server.serve_forever()
    elif args.command == "report":
        from foresight.cli.report import report  # imports matplotlib

        report(args)
    elif args.command == "eval" and args.task.strip().casefold() == GAMABENCH.casefold():
        _bench(args)
    elif args.command == "data":
        config, task = _choices(args).resolve()
        _make(args, config, data_stage(config, task, args.out))
    else:
        _with_model(args)


def _choices(args: Namespace, model: str = "") -> Choices:
    assignments = [*args.set, *([] if args.seed is None else [f"seed={args.seed}"])]
    assignments += [f"seats={json.dumps(args.seat)}"] if args.seat else []
    return Choices(args.task, model, args.preset, args.config, assignments, LEAGUE if vars(args).get("league") else {})


def _with_model(args: Namespace) -> None:
    source = find_source(args.model)
    choices = _choices(args, source.name)
    config, _ = choices.resolve()

    from foresight.pipeline.evaluation import scripted_results  # imports torch
    from foresight.pipeline.planner import Planner

    planner = Planner(source, choices, args.out)
    if args.command in ("sft", "episodes", "trainset"):
        _make(args, config, getattr(planner, args.command)(args.name, args.start))
    elif args.command == "train" and args.online:
        _make(args, config, planner.train_online(args.algo, args.name, args.start))
    elif args.command == "train":
        _make(args, config, planner.train(args.algo, args.name, args.iterations or 1, args.start))
    elif args.command == "eval":
        evaluation = planner.evaluation(args.checkpoint, args.name, args.exploit)
        if _carry_out(args, config, evaluation.stages):
            print(json.dumps(evaluation.results()) if args.json else render.evaluation(evaluation.results()))
    elif _carry_out(args, config, (demo := planner.demo()).stages):
        results = demo.results() + scripted_results(planner.run)
        print(json.dumps(results) if args.json else render.demo(results, *demo.sample_game()))


def _bench(args: Namespace) -> None:
    from foresight.pipeline.bench import Bench  # imports torch

    if args.exploit:
        raise UserError("--exploit is for one of the games, such as `Bar`, and not for GAMABench as a whole.")
    bench = Bench.open(args.model, partial(_choices, args), args.out)
    stages = bench.stages(args.checkpoint, args.name)
    if _carry_out(args, bench.config, stages):
        results = bench.results(stages)
        print(json.dumps(results) if args.json else bench_tables(results))


def _make(args: Namespace, config: Config, goal: Stage) -> None:
    if _carry_out(args, config, [goal]):
        print(json.dumps({"stage": goal.name, "folder": str(goal.folder)}) if args.json else goal.folder)


def _carry_out(args: Namespace, config: Config, goals: Sequence[Stage]) -> bool:
    """False if this was a dry run."""
    stages = in_order(goals)
    check(stages)
    if args.dry_run:
        plan = [{"stage": s.name, "state": s.state, "folder": str(s.folder), "settings": s.settings} for s in stages]
        print(json.dumps(plan) if args.json else render.plan_table(plan))
    else:
        execute(stages, config.seed, config.pick("runtime"))
    return not args.dry_run


def _judge(args: Namespace) -> None:
    _, task = Choices(args.task, preset="gpu", file=args.config, assignments=args.set).resolve()
    table = next((its for its in task.settings.values() if isinstance(its, TableSettings)), None)
    for place, record in read_records(args.file):
        if table and not record.keys() & {"turns", "history"}:
            print(json.dumps({"score": score_saved(record, table, place)}))
            continue
        episode = judge_game(record, task, "judged", place)
        rewards = {seat.role: float(episode.reward(seat.role)) for seat in episode.seats}
        score = {} if episode.table_score is None else {"score": episode.table_score}
        print(json.dumps({"outcome": episode.outcome, "messages": len(episode.turns), "rewards": rewards, **score}))
