"""The `evolve` command."""

import json
from argparse import Namespace
from pathlib import Path

from foresight.cli import render
from foresight.cli.choices import assignments_from
from foresight.cli.stages import perform
from foresight.evaluation.intervals import cell
from foresight.evolve.search import CONTROL, SEARCH
from foresight.evolve.space import find_space
from foresight.io import read_json, read_records
from foresight.models.source import find_source
from foresight.planning.execution import Plan
from foresight.planning.resources import check_extras
from foresight.records.manifest import FINALS
from foresight.resolve.choices import Choices
from foresight.rollout.players.endpoint import ENDPOINT
from foresight.runtime import check_installed, printable
from foresight.stages.common.run import Run
from foresight.stages.evolve import EvolveStage

_TASK = "IPD"  # settings and `tiny` are made for a task, though no game is played


def evolve(args: Namespace) -> None:
    """Runs `evolve`, in which a model breeds programs, and prints how the winner did."""
    if stage := perform(args, lambda: _plan(args)):
        programs = [program for _, program in read_records(stage.folder / f"{SEARCH}.jsonl")]
        print(json.dumps(programs) if args.json else _summary(stage.folder))


def _plan(args: Namespace) -> Plan[EvolveStage]:
    space, source = find_space(args.space), None if args.model.startswith(ENDPOINT) else find_source(args.model)
    if args.space.casefold() == "cartpole":
        check_installed("gymnasium", "evolve")
    flags = {f"evolve.{flag}": value for flag in ("generations", "children", "tune") if (value := vars(args)[flag])}
    choices = Choices(_TASK, source.name if source else "", args.preset, args.config, assignments_from(args))
    choices = choices.with_defaults({"chat.reply_tokens": space.reply_tokens}, space.name).with_overrides(flags)
    config = choices.resolve()[0]
    check_extras(config.runtime)
    here = choices.with_overrides({"runtime.workers": None})  # Ray only scores the programs
    proposer = Run.open(source, here, args.out, may_branch=True) if source else args.model
    stage = EvolveStage(proposer, args.space, config, args.out, args.name)
    return Plan(stage, [stage], config, sources=choices.layered().sources)


def _summary(folder: Path) -> str:
    finals = read_json(folder / FINALS)
    told = "The {name}: of {samples} samples, {duplicates} were duplicates and {ran} ran."
    counts = [told.format(name=name, **finals[name]) for name in (SEARCH, CONTROL)]
    rows = [
        {"on": row["task"], "program": row["program"], "id": row.get("id", "")}
        | {"fitness": printable(row["failure"]) if row["mean"] is None else cell(row, 3)}
        for row in finals["figures"]
    ]
    caption = "Means with 95% t intervals, on seeds that the search never saw. Differences are paired by seed."
    winner = folder / "winner.py"
    ending = f"The best child is in {winner}." if winner.exists() else "No child ran, so there is no winner."
    return "\n\n".join(["\n".join(counts), render.records_table(rows), caption, ending])
