"""Turns flags into settings, and refuses a flag that its command would ignore.

What describes a whole run may go to each of its commands: --preset, --recipe, --config, --set, --seed, --out and the
flags for `runtime.*`. So may --seat to `push` and `doctor`, so that they take the flags that a run was made with.
"""

import json
from argparse import Namespace
from collections.abc import Sequence

from foresight.errors import UserError
from foresight.games import Task
from foresight.resolve.choices import LEAGUE, Choices
from foresight.resolve.presets import NO_PRESET

_SETTINGS = {"seed": "seed", "seat": "seats", "callback": "train.callbacks"}
_SETTINGS |= {flag: f"runtime.{flag}" for flag in ("engine", "processes", "deepspeed", "offload")}
_SETTINGS |= {"distribute": "runtime.workers", "tracker": "runtime.trackers"}
DEFAULT_HOST, VIEWER_PORT = "127.0.0.1", 8500


def assignments_from(args: Namespace) -> list[str]:
    """Returns the `--set` flags, and then the other flags in that form."""
    given = {key: value for flag, key in _SETTINGS.items() if (value := vars(args).get(flag)) is not None}
    return [*args.set, *(f"{key}={json.dumps(value)}" for key, value in given.items())]


def task_from(args: Namespace) -> Task:
    """Returns the task with the games' own defaults, under no preset."""
    return Choices(args.task, preset=NO_PRESET, file=args.config, assignments=args.set).resolve()[1]


def choices_from(args: Namespace, model: str = "") -> Choices:
    """Returns all that the arguments say about settings."""
    defaults = [("--league", LEAGUE)] if vars(args).get("league") else []
    return Choices(args.task, model, args.preset, args.config, assignments_from(args), defaults, recipes=args.recipe)


def refuse_ignored(args: Namespace, argv: Sequence[str]) -> None:
    """Raises a UserError that says why a flag would have no effect, if one would have none."""
    twice = sum(word.partition("=")[0] == "--algo" for word in argv) > 1
    for message, ignored in ({"Give --algo once. A study compares several.": twice} | _rules(args)).items():
        if ignored:
            raise UserError(message)


def _rules(args: Namespace) -> dict[str, object]:
    if vars(args).get("redo") and args.dry_run:
        return {"--dry-run changes nothing, so it would ignore --redo.": True}
    match args.command:
        case "data" | "sft":
            advice = "the teacher takes every seat. Choose it with --set data.teacher=PLAYER."
            return {f"`{args.command}` would ignore --seat: {advice}": args.seat}
        case "serve":
            return {"`serve` would ignore --seat: it plays no games.": args.seat}
        case "doctor":
            return {"`doctor` would ignore --seat without a MODEL and a TASK.": args.seat and not args.model}
        case "play" if args.web:
            chosen = args.role or args.games != 1
            return {"`play --web` would ignore --role and --games: choose them on the page.": chosen}
        case "play":
            listens = (args.host, args.port) != (DEFAULT_HOST, VIEWER_PORT)
            return {"`play` would ignore --host and --port without --web.": listens}
        case "push":
            dataset = args.checkpoint in ("data", "episodes", "trainset")
            return {f"`push` would ignore --merged: {args.checkpoint} is not a model.": args.merged and dataset}
        case "evolve":
            given = args.seat or args.processes or args.deepspeed or args.offload or args.tracker
            return {"`evolve` has no use for --seat, --processes, --deepspeed, --offload or --tracker.": given}
        case "view":
            return {"--allow and --scenarios go with --launch.": (args.allow or args.scenarios) and not args.launch}
        case "report" | "study":
            both = args.json and args.format != "text"
            own = _study_rules(args) if args.command == "study" else {}
            return {f"`{args.command} --json` would ignore --format. Give one of them.": both} | own
    return {}


def _study_rules(args: Namespace) -> dict[str, object]:
    elsewhere = args.slurm is not None
    return {
        "--gpus describes a machine for --dry-run. To ask Slurm for some, use --slurm.": args.gpus and not args.dry_run,
        "--slurm would ignore --jobs and --distribute.": elsewhere and (args.jobs or args.distribute),
        "--public goes with --push.": args.public and not args.push,
    }
