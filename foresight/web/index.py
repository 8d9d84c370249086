"""An index of episode files, so that a page of games is found without reading them."""

import json
import re
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.io import Section, parse_line
from foresight.io.files import Record
from foresight.runtime.progress import log

PAGE = 50
"""A search returns at most this many games at a time."""
_SCHEMA = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS files (file INTEGER PRIMARY KEY, name TEXT UNIQUE, version TEXT, roles TEXT);
CREATE TABLE IF NOT EXISTS games (
    number INTEGER PRIMARY KEY AUTOINCREMENT, file REFERENCES files ON DELETE CASCADE, start INTEGER,
    outcome TEXT, iteration INTEGER
);
CREATE TABLE IF NOT EXISTS seats (
    number REFERENCES games ON DELETE CASCADE, role TEXT, learner INTEGER, reward REAL, said TEXT
);
CREATE INDEX IF NOT EXISTS games_by_file ON games (file, outcome, iteration);
CREATE INDEX IF NOT EXISTS seats_by_game ON seats (number);
"""


class Filter(Section):
    """A filter says which games of a run to list, and from which offset."""

    run: str
    stage: str | None = None
    outcome: str | None = None
    iteration: int | None = Field(default=None, ge=0, lt=2**31)
    role: str | None = None  # which the learner had. `result` and `text` are then about that seat
    result: Literal["gained", "lost"] | None = None
    text: str | None = None
    offset: int = Field(default=0, ge=0, lt=2**31)


class Index:
    """An index keeps in SQLite where each episode under `root` lies, and the facts that filters ask about."""

    def __init__(self, root: Path, database: Path | str) -> None:
        self._root, self._database, self._lock = root, database, threading.Lock()
        try:
            self._connect(database)
        except sqlite3.DatabaseError as damage:
            self._start_anew(damage)

    def _connect(self, database: Path | str) -> None:
        self._db = sqlite3.connect(database, timeout=600, check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def _start_anew(self, damage: Exception) -> None:
        """All that the index holds can be read from the episodes again."""
        log.warning("The index %s is damaged (%s), so it is rebuilt.", self._database, damage)
        try:
            Path(self._database).unlink(missing_ok=True)
            self._connect(self._database)
        except (OSError, sqlite3.DatabaseError) as error:
            log.warning("%s cannot be replaced (%s), so the new index is not kept.", self._database, error)
            self._connect("")

    def search(self, paths: Sequence[Path], wanted: Filter) -> Record:
        """Return one page of matching games, their total and the filters' choices. Changed files are indexed first."""
        with self._lock:
            try:
                return self._search(paths, wanted)
            except (sqlite3.DatabaseError, json.JSONDecodeError) as damage:  # which shows only when its page is read
                self._start_anew(damage)
                return self._search(paths, wanted)

    def _search(self, paths: Sequence[Path], wanted: Filter) -> Record:
        files = dict(self._indexed(path) for path in paths)
        within = f"FROM games WHERE file IN ({','.join(map(str, files))})"
        kinds = self._db.execute(f"SELECT DISTINCT outcome, iteration {within}").fetchall()
        clauses, values = _conditions(wanted)
        numbers = [n for (n,) in self._db.execute(f"SELECT number {within} {clauses} ORDER BY number", values)]
        return {
            "total": len(numbers),
            "numbers": numbers[wanted.offset : wanted.offset + PAGE],
            "outcomes": sorted({outcome for outcome, _ in kinds}),
            "iterations": sorted({iteration for _, iteration in kinds if iteration is not None}),
            "roles": sorted({role for roles in files.values() for role in roles}),
        }

    def episode(self, number: int) -> tuple[Episode, Path]:
        """Return the episode with that number, and the file that holds it."""
        with self._lock:
            query = "SELECT name, version, start FROM games JOIN files USING (file) WHERE number = ?"
            try:
                found = self._db.execute(query, [number]).fetchone()
            except sqlite3.DatabaseError as damage:
                self._start_anew(damage)
                found = None
        name, version, start = found or ("", "", 0)
        path = self._root / name
        if not (path.is_file() and path.resolve().is_relative_to(self._root) and _version(path) == version):
            raise UserError("That game is no longer where it was. Open the list of games again.")
        with path.open("rb") as file:
            file.seek(start)
            return Episode.model_validate_json(file.readline()), path

    def _indexed(self, path: Path) -> tuple[int, list[str]]:
        name, version = path.relative_to(self._root).as_posix(), _version(path)
        query = "SELECT file, roles FROM files WHERE name = ? AND version = ?"
        if known := self._db.execute(query, [name, version]).fetchone():
            return known[0], json.loads(known[1])
        with self._db:
            self._db.execute("DELETE FROM files WHERE name = ?", [name])
            file = self._db.execute("INSERT INTO files (name, version) VALUES (?, ?)", [name, version]).lastrowid or 0
            roles = self._add_games(file, path)
            self._db.execute("UPDATE files SET roles = ? WHERE file = ?", [json.dumps(roles), file])
        return file, roles

    def _add_games(self, file: int, path: Path) -> list[str]:
        counts = re.findall(r"(?:iteration|step)-(\d+)", path.relative_to(self._root).as_posix())
        iteration = int(counts[-1]) if counts else 1 if path.parent.name == "episodes" else None
        roles, start = set[str](), 0
        with path.open("rb") as lines:
            for count, line in enumerate(lines, 1):
                if line.strip():
                    episode = parse_line(Episode, line, f"{path}, line {count}")
                    game = [file, start, episode.outcome, iteration]
                    number = self._db.execute("INSERT INTO games VALUES (NULL, ?, ?, ?, ?)", game).lastrowid
                    self._db.executemany("INSERT INTO seats VALUES (?, ?, ?, ?, ?)", _seats(number, episode))
                    roles.update(seat.role for seat in episode.seats)
                start += len(line)
        return sorted(roles)


def _seats(number: int | None, episode: Episode) -> list[tuple[object, ...]]:
    """Where nobody was learning, as among teachers, every seat counts."""
    nobody = not any(seat.learner for seat in episode.seats)
    said = {seat.role: "\n".join(turn.text for turn in episode.turns_of(seat.role)) for seat in episode.seats}
    return [
        (number, s.role, s.learner or nobody, episode.reward(s.role), said[s.role].casefold()) for s in episode.seats
    ]


def _version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}@{status.st_mtime_ns}"


def _conditions(wanted: Filter) -> tuple[str, list[object]]:
    of_game = {"outcome = ?": wanted.outcome, "iteration = ?": wanted.iteration}
    of_seat = {
        "learner AND role = ?": wanted.role,
        "learner AND (reward > 0) = ?": wanted.result and wanted.result == "gained",
        "instr(said, ?)": wanted.text and wanted.text.casefold(),
    }
    game, seat = ({sql: value for sql, value in tests.items() if value is not None} for tests in (of_game, of_seat))
    clauses = [*game]
    if seat:
        clauses.append(f"EXISTS (SELECT 1 FROM seats WHERE seats.number = games.number AND {' AND '.join(seat)})")
    return "".join(f" AND {clause}" for clause in clauses), [*game.values(), *seat.values()]
