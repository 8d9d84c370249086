"""Scenarios: arenas, payoffs, word lists and word pairs, kept as the ordinary files that the commands read."""

import hashlib
import json
import re
import tempfile
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Annotated, Any

import yaml
from pydantic import Field

from cooperative_rsa.generate import PAIRS
from foresight.algorithms.registry import ALGORITHMS
from foresight.config.schema import Config, flat_settings
from foresight.episode import Turn
from foresight.errors import UserError, suggest
from foresight.games import SPLITS, Task
from foresight.games.arena.file import Arena
from foresight.games.matrix import MATRIX_GAMES
from foresight.games.taboo.lexicon import SHIPPED
from foresight.io import Record, Section, parse, read_text, read_yaml, slug, write_text
from foresight.records.manifest import MANIFEST
from foresight.resolve.choices import Choices
from foresight.resolve.presets import NO_PRESET
from foresight.resolve.schema import schema_for
from foresight.rollout.play import Match, play
from foresight.rollout.players.base import Player
from foresight.rollout.players.find import find_player
from foresight.rollout.players.scripted import StandIn
from foresight.web.guards import Refusal, json_body, query
from foresight.web.launching.permissions import Permissions

ARENAS = "arenas"
_LISTS = {"words": ("WordTaboo", "taboo.words"), "pairs": ("RSA", "rsa.pairs")}  # the task and the setting
_MATRICES = {game.name: game for game in MATRIX_GAMES}
_MATRIX_FACTS = ("moves", "usual_payoffs", "symmetric", "zero_sum")
KINDS = (ARENAS, *_MATRICES, *_LISTS)  # each kind of scenario has a folder of its name
_LONGEST_LIST = 900_000  # characters, so that a request can carry it back
_LONGEST_TRIAL = 200  # rounds


class Draft(Section):
    """A scenario as the editor has it: a mapping, or for a list its text."""

    kind: str
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")
    content: dict[str, Any] | str = ""
    version: str = ""  # of the file that was opened, or empty for a new one
    seed: int = Field(default=0, ge=0, lt=2**32)  # of the preview and the trial game


@dataclass
class Scenarios:
    """Reads, tries and saves the scenarios in the page's folder."""

    permissions: Permissions
    _saving: threading.Lock = field(default_factory=threading.Lock)

    def listing(self) -> Record:
        """List the saved scenarios, and what the editor needs to start one of each kind."""
        folder = self.permissions.scenarios
        files = ((kind, path) for kind in KINDS for path in sorted((folder / kind).glob(f"[!.]*{_suffix(kind)}")))
        return {
            "saved": [{"kind": kind, "name": path.stem, "order": _order(kind, path)} for kind, path in files],
            "arena": Arena.model_json_schema(),
            "matrices": {name: {fact: getattr(g, fact) for fact in _MATRIX_FACTS} for name, g in _MATRICES.items()},
            "lists": {
                "words": "".join(read_text(SHIPPED, _LONGEST_LIST).splitlines(keepends=True)[::10]),
                "pairs": "".join(f"{one}, {other}\n" for one, other in PAIRS[:10]),
            },
        }

    def open(self, draft: Annotated[Draft, query(Draft)]) -> Record:
        """Return a saved scenario. One that is invalid gets no version, so that it cannot be saved over."""
        path = self._path(draft)
        if not path.is_file():
            raise Refusal(404, f"There is no {path}.")
        version = _version(path)
        content = read_text(path, _LONGEST_LIST) if draft.kind in _LISTS else read_yaml(path)
        task, order = self._task(draft.model_copy(update={"content": content}), path), _order(draft.kind, path)
        order |= {} if task.games[0].reward_range and task.roles(task.name) else {"command": "episodes"}  # no training
        return {"content": content, "version": version, "path": str(path), "order": order}

    def trial(self, draft: Annotated[Draft, json_body(Draft)]) -> Record:
        """Return what each seat is told first, and one game by scripts or stand-ins. Nothing is saved."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, self._path(draft).name)
            write_text(path, _as_text(draft))
            try:
                return _trial(self._task(draft, path), draft.seed)
            except UserError as error:
                raise UserError(str(error).replace(f"{scratch}/", "")) from error

    def save(self, draft: Annotated[Draft, json_body(Draft)]) -> Record:
        """Write a draft that can be played, unless its file has changed since it was opened."""
        self.trial(draft)
        path = self._path(draft)
        with self._saving:
            if _version(path) != draft.version:
                problem = "has changed since you opened it" if draft.version else "exists already"
                raise Refusal(409, f"{path} {problem}, and is left as it is. Open it again, or choose another name.")
            if draft.version:  # the form has no place for comments, so the old text is kept
                old = self._inside(path.parent / ".earlier" / f"{path.stem}-{draft.version}{path.suffix}")
                write_text(old, read_text(path, _LONGEST_LIST))
            write_text(path, _as_text(draft))
            return self.open(draft)

    def _path(self, draft: Draft) -> Path:
        if draft.kind not in KINDS:
            raise UserError(f"There is no kind of scenario {draft.kind!r}. {suggest(draft.kind, KINDS)}")
        return self._inside(self.permissions.scenarios / draft.kind / f"{draft.name}{_suffix(draft.kind)}")

    def _inside(self, path: Path) -> Path:
        if not self.permissions.holds(path) or not self.permissions.holds(path.with_name(f".{path.name}.partial")):
            raise Refusal(403, f"{path} is a link that leads out of the page's folders.")
        return path

    def _task(self, draft: Draft, path: Path) -> Task:
        """Read the file as a command would, once it is known to name nothing that the page may not."""
        if isinstance(draft.content, str) != (draft.kind in _LISTS):
            raise UserError("A word list or a list of pairs is a text, and any other scenario is a mapping.")
        if isinstance(draft.content, dict) and draft.kind == ARENAS:
            check_arena(draft.content, path.name, self.permissions)
        elif isinstance(draft.content, dict):
            self.permissions.check_settings(flat_settings(schema_for([]), draft.content, path.name))
        order = _order(draft.kind, path)
        assignments = [f"{key}={value}" for key, value in order.get("settings", {}).items()]
        task = Choices(order["task"], "", NO_PRESET, path if "config" in order else None, assignments).resolve()[1]
        _first_match(task, 0)
        _check_players(task, self.permissions)
        return task


def check_arena(content: Record, place: str, permissions: Permissions) -> None:
    """Refuse an arena that is invalid, or whose game or players the page may not name."""
    arena = parse(Arena, content, place)
    permissions.check_game(arena.game, f"{place}: game")
    for speaker in arena.speakers:
        permissions.check_name(speaker.player or "", f"{place}: {speaker.name}'s player")


def _check_players(task: Task, permissions: Permissions) -> None:
    """Refuse a seat for somebody whom no run could find. Stand-ins play the trial game, so it would not notice."""
    for role, fixed in task.fixed_players(task.name).items():
        is_trained = any(permissions.runs.glob(f"*/*/{slug(fixed.player)}/{MANIFEST}"))
        if not is_trained and fixed.player not in ("base", "sft", *ALGORITHMS, *permissions.allowed):
            try:
                find_player(fixed.player, task, Config())
            except UserError as error:
                raise UserError(f"{role}'s player: {error}") from error


def _order(kind: str, path: Path) -> Record:
    """Return the part of the launch form that makes a run use this file."""
    if kind in _LISTS:
        task, setting = _LISTS[kind]
        return {"task": task, "settings": {setting: json.dumps(str(path), ensure_ascii=False)}}
    return {"task": str(path)} if kind == ARENAS else {"task": kind, "config": str(path)}


def _first_match(task: Task, seed: int) -> Match:
    (game,) = task.games
    drawn = {split: game.instances(task.settings[game.name], split, 1, Random(seed)) for split in SPLITS}
    for split in (split for split in SPLITS if not drawn[split]):
        raise UserError(f"Nothing in it falls to the {split} split of {game.name}. Give it more words.")
    return Match("trial", drawn["train"][0], seed, dict.fromkeys(task.all_roles(game.name), StandIn.name))


def _trial(task: Task, seed: int) -> Record:
    match = _first_match(task, seed)
    game = task.start(match.instance, seed)
    told = {role: game.observe(role) for role in game.roles}

    def keep_short(_: Match, turn: Turn) -> None:
        if turn.round > _LONGEST_TRIAL:
            raise UserError(f"The page tries and saves games of at most {_LONGEST_TRIAL} rounds.")

    (episode,) = play(task, [match], defaultdict[str, Player](StandIn), on_turn=keep_short)
    return {"told": told, "game": episode.model_dump(), "scripted": game.scriptable}


def _as_text(draft: Draft) -> str:
    if isinstance(draft.content, str):
        return draft.content
    return yaml.dump(draft.content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)


class _Dumper(yaml.SafeDumper):
    """Our reader takes `1e3` for a number, where PyYAML's does not, so a text that looks like one needs quotes too."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+\Z"), [*"-+.0123456789"])


def _suffix(kind: str) -> str:
    return ".txt" if kind in _LISTS else ".yaml"


def _version(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.exists() else ""
