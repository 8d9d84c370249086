"""Flags that are short for settings."""

import json
from argparse import Namespace

from foresight.games import Task
from foresight.resolve.choices import LEAGUE, Choices
from foresight.resolve.presets import NO_PRESET

_SETTINGS = {
    "seed": "seed",
    "seat": "seats",
    "engine": "runtime.engine",
    "processes": "runtime.processes",
    "deepspeed": "runtime.deepspeed",
    "offload": "runtime.offload",
    "distribute": "runtime.workers",
    "callback": "train.callbacks",
    "tracker": "runtime.trackers",
}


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
