"""From the launch form to a command line."""

import json
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args, get_origin

from pydantic import Field

from foresight.algorithms.registry import find_algorithm
from foresight.config.schema import Config, fields_of, flat_settings
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.finder import ARENA_SUFFIXES, find_games
from foresight.io import Record, Section, map_texts, read_yaml
from foresight.models.source import find_source
from foresight.planning.planner import Planner
from foresight.resolve.choices import Choices, parse_assignment
from foresight.resolve.schema import as_typed, describe_settings, schema_for
from foresight.stages.common.run import check_name
from foresight.web.launching.permissions import Permissions
from foresight.web.launching.scenarios import check_arena

T = TypeVar("T")


class JobRequest(Section):
    """What the launch form says. Each setting's value is a text, as `--set` takes it."""

    command: Literal["train", "sft", "episodes", "eval", "demo"] = "train"
    model: str = Field(min_length=1)
    task: str = Field(min_length=1)
    algo: str = "fopo"
    preset: Literal["smoke", "cpu", "gpu", "paper"] | None = None
    online: bool = False
    name: str = ""
    config: str = ""
    settings: dict[str, str] = Field(default_factory=dict)

    @property
    def assignments(self) -> list[str]:
        """The arguments of `--set`."""
        return [f"{key}={value}" for key, value in self.settings.items()]


@dataclass(frozen=True)
class Checked:
    """A request that the page may give, with the settings that it comes to."""

    order: JobRequest
    config: Config
    task: Task
    run: str  # as the viewer names it
    out: Path

    @property
    def common(self) -> list[str]:
        """The arguments that choose the model, the task and the settings, for any command."""
        order = self.order
        flags = {"out": str(self.out), "preset": order.preset, "config": order.config}
        given = [f"--{flag}={value}" for flag, value in flags.items() if value]
        return [order.model, order.task, *given, *(f"--set={assignment}" for assignment in order.assignments)]

    @property
    def arguments(self) -> list[str]:
        """All the arguments of `foresight`. No shell ever reads them."""
        order = self.order
        training = [f"--algo={order.algo}", *["--online"] * order.online] if order.command == "train" else []
        name = [f"--name={order.name}"] if order.name and order.command != "demo" else []
        return [order.command, *self.common[:2], *training, *name, *self.common[2:]]

    @property
    def command(self) -> str:
        """The same command for a terminal."""
        return shlex.join(["foresight", *self.arguments])

    def form(self) -> list[Record]:
        """Describe each setting that bears on the task, with its present value and any choices that it has."""
        fields, schema = fields_of(type(self.config)), type(self.config)
        idle = schema.model_fields.keys() - Config.model_fields.keys() - {game.section for game in self.task.games}
        return [
            setting | {"value": as_typed(setting["value"]), "choices": _choices(fields[setting["key"]].annotation)}
            for setting in describe_settings(self.config)
            if setting["key"].partition(".")[0] not in idle
        ]


def check(order: JobRequest, permissions: Permissions) -> Checked:
    """Refuse an order that is wrong or not permitted. Each name is checked before anything is loaded by it."""
    for place, name in {"model": order.model, "algo": order.algo, "config": order.config}.items():
        permissions.check_name(name, place)
    _check_task(order.task, permissions)
    if order.model.startswith("-") or order.task.startswith("-"):
        raise UserError("A model or a task cannot begin with a dash.")
    if order.name:
        _of_field("name", check_name, order.name)
    algorithm, file = order.algo if order.command == "train" else None, Path(order.config) if order.config else None
    games = _of_field("task", find_games, order.task)
    schema = schema_for(games, _of_field("algo", find_algorithm, algorithm) if algorithm else None)
    layers = [*map(parse_assignment, order.assignments)]
    layers += [read_yaml(file)] if file and order.config not in permissions.allowed else []
    for layer in layers:
        permissions.check_settings(flat_settings(schema, layer, "The form"))
    source = _of_field("model", find_source, order.model)
    choices = Choices(order.task, source.name, order.preset, file, order.assignments)
    planner = Planner(source, choices, permissions.runs)
    config, task = planner.choices.resolve(algorithm)
    return Checked(order, config, task, f"{source.name}/{task.folder}", permissions.runs)


def _of_field(field: str, read: Callable[[str], T], text: str) -> T:
    """An error begins with the name of its field, beside which the form then shows it."""
    try:
        return read(text)
    except UserError as error:
        raise UserError(f"{field}: {error}") from error


def with_own_files(checked: Checked, folder: Path, permissions: Permissions) -> Checked:
    """Copy the page's files that an order reads into its job's folder, so that a later edit cannot reach the job."""

    def copy(name: str) -> str:
        if not (Path(name).is_file() and permissions.holds(Path(name))):
            return name
        (own := folder / Path(name).resolve().parent.name).mkdir(exist_ok=True)
        while (own / Path(name).name).exists():  # another file of that name
            (own := own / "other").mkdir(exist_ok=True)
        return str(shutil.copy(name, own))

    order, flat = checked.order, checked.config.flat()
    fields = fields_of(type(checked.config))
    files = (key for key, field in fields.items() if field.annotation in (Path | None, list[Path]) and flat[key])
    settings = order.settings | {key: json.dumps(map_texts(flat[key], copy), ensure_ascii=False) for key in files}
    parts = [order.task] if Path(order.task).is_file() else order.task.split("+")
    changes = {"task": "+".join(copy(part.strip()) for part in parts), "config": copy(order.config)}
    return check(order.model_copy(update=changes | {"settings": settings}), permissions)


def _check_task(task: str, permissions: Permissions) -> None:
    if task in permissions.allowed:
        return
    for part in {task, *(part.strip() for part in task.split("+"))} - {*permissions.allowed}:
        permissions.check_game(part, "task")
        if part.casefold().endswith(ARENA_SUFFIXES) and Path(part).is_file():
            check_arena(read_yaml(Path(part)), part, permissions)


def _choices(annotation: object) -> list[str]:
    if annotation is bool:
        return ["true", "false"]
    return [as_typed(choice) for choice in get_args(annotation)] if get_origin(annotation) is Literal else []
