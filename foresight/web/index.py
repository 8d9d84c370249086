"""An index of episode files, so that a page of games is found without reading them."""

import json
import re
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import Field

from foresight.episode import Episode
from foresight.errors import UserError
from foresight.io import Record, Section, chunks, parse_line
from foresight.rollout.players.scripted import HUMAN
from foresight.runtime import log

T = TypeVar("T")
PAGE = 50  # a search returns at most this many games at a time
_CHUNK = 500  # games that are parsed between two turns at the database, which other requests need too
_SCHEMA = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS files (
    file INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, version TEXT, facts TEXT
);
CREATE TABLE IF NOT EXISTS games (
    number INTEGER PRIMARY KEY AUTOINCREMENT, file INTEGER REFERENCES files ON DELETE CASCADE, start INTEGER,
    id TEXT, outcome TEXT
);
CREATE TABLE IF NOT EXISTS seats (
    number INTEGER REFERENCES games ON DELETE CASCADE, role TEXT, own INTEGER, reward REAL, said TEXT
);
CREATE INDEX IF NOT EXISTS games_by_file ON games (file, id);
CREATE INDEX IF NOT EXISTS seats_by_game ON seats (number);
"""


class Filter(Section):
    """A filter says which games of a run to list, and from which offset."""

    run: str
    stage: str | None = None
    outcome: str | None = None
    iteration: int | None = Field(default=None, ge=0, lt=2**31)
    role: str | None = None  # which the learner had, or a person. `result` and `text` are then about that seat
    result: Literal["gained", "lost"] | None = None
    text: str | None = None
    offset: int = Field(default=0, ge=0, lt=2**31)


class _File(NamedTuple):
    file: int
    roles: list[str]
    outcomes: list[str]
    problems: list[str]  # one for each line that is no episode


class _Game(NamedTuple):
    start: int
    id: str
    outcome: str
    seats: list[tuple[str, bool, float, str]]


class Index:
    """An index keeps in SQLite where each episode under `root` lies, and the facts that filters ask about."""

    def __init__(self, root: Path, database: Path | str) -> None:
        self._root, self._database, self._lock = root, database, threading.Lock()
        self._indexing: dict[Path, threading.Lock] = defaultdict(threading.Lock)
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

    def _mending(self, look: Callable[[], T]) -> T:
        try:
            return look()
        except (sqlite3.DatabaseError, json.JSONDecodeError) as damage:  # which shows only when its page is read
            with self._lock:
                self._start_anew(damage)
            return look()

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._db:
            return self._db.execute(sql, values).fetchall()

    def search(self, paths: Sequence[Path], wanted: Filter) -> Record:
        """Return one page of matching games, their total and the filters' choices. Changed files are indexed first."""
        return self._mending(lambda: self._search(paths, wanted))

    def _search(self, paths: Sequence[Path], wanted: Filter) -> Record:
        files, (clauses, values) = {path: self._indexed(path) for path in paths}, _conditions(wanted)
        iterations = {path: self._iteration_of(path) for path in paths}
        query = f"SELECT number FROM games WHERE file = ? {clauses} ORDER BY number"
        chosen = [found.file for path, found in files.items() if wanted.iteration in (None, iterations[path])]
        numbers = [number for file in chosen for (number,) in self._rows(query, file, *values)]
        return {
            "total": len(numbers),
            "numbers": numbers[wanted.offset : wanted.offset + PAGE],
            "outcomes": sorted({outcome for found in files.values() for outcome in found.outcomes}),
            "iterations": sorted({number for number in iterations.values() if number is not None}),
            "roles": sorted({role for found in files.values() for role in found.roles}),
            "problems": [problem for found in files.values() for problem in found.problems][:PAGE],
        }

    def find(self, paths: Sequence[Path], name: str) -> int | None:
        """Return the number of the first game in these files that has this id."""
        query = "SELECT min(number) FROM games WHERE file = ? AND id = ?"

        def look() -> int | None:
            numbers = (self._rows(query, self._indexed(path).file, name)[0][0] for path in paths)
            return next(filter(None, numbers), None)

        return self._mending(look)

    def episode(self, number: int) -> tuple[Episode, Path]:
        """Return the episode with that number, and the file that holds it."""
        query = "SELECT name, version, start FROM games JOIN files USING (file) WHERE number = ?"
        name, version, start = next(iter(self._mending(lambda: self._rows(query, number))), ("", "", 0))
        path = self._root / name
        if not (path.is_file() and path.resolve().is_relative_to(self._root) and _version(path) == version):
            raise UserError("That game is no longer where it was. Open the list of games again.")
        with path.open("rb") as file:
            file.seek(start)
            return Episode.model_validate_json(file.readline()), path

    def _indexed(self, path: Path) -> _File:
        name = path.relative_to(self._root).as_posix()
        with self._indexing[path]:
            version = _version(path)
            known = self._rows("SELECT file, facts FROM files WHERE name = ? AND version = ?", name, version)
            for file, facts in known:
                return _File(file, *json.loads(facts))
            self._rows("DELETE FROM files WHERE name = ?", name)
            with self._lock, self._db:
                file = self._db.execute("INSERT INTO files (name) VALUES (?)", [name]).lastrowid or 0
            found = self._add_games(file, path, name)
            # The version comes last, so that a file whose indexing was cut off is indexed again.
            self._rows("UPDATE files SET version = ?, facts = ? WHERE file = ?", version, json.dumps(found[1:]), file)
            return found

    def _add_games(self, file: int, path: Path, name: str) -> _File:
        roles, outcomes, problems = set[str](), set[str](), list[str]()
        for games in chunks(_read_games(path, name, problems), _CHUNK):
            roles.update(seat[0] for game in games for seat in game.seats)
            outcomes.update(game.outcome for game in games)
            with self._lock, self._db:
                for game in games:
                    added = self._db.execute("INSERT INTO games VALUES (NULL, ?, ?, ?, ?)", [file, *game[:3]])
                    number = added.lastrowid
                    self._db.executemany("INSERT INTO seats VALUES (?, ?, ?, ?, ?)", ((number, *s) for s in game.seats))
        return _File(file, sorted(roles), sorted(outcomes), problems[:PAGE])

    def _iteration_of(self, path: Path) -> int | None:
        counts = re.findall(r"(?:iteration|step)-(\d+)", path.relative_to(self._root).as_posix())
        return int(counts[-1]) if counts else 1 if path.parent.name == "episodes" else None


def _read_games(path: Path, name: str, problems: list[str]) -> Iterator[_Game]:
    """A line that is no episode adds to `problems`, and costs no other game."""
    start = 0
    with path.open("rb") as lines:
        for count, line in enumerate(lines, 1):
            try:
                if line.strip():
                    episode = parse_line(Episode, line, f"{name}, line {count}")
                    yield _Game(start, episode.id, episode.outcome, _seats(episode))
            except UserError as error:
                problems.append(str(error))
            start += len(line)


def _seats(episode: Episode) -> list[tuple[str, bool, float, str]]:
    """The filters are about a person's seat, or else the learner's. Among teachers, every seat counts."""
    seats = episode.seats
    own = [seat for seat in seats if seat.player == HUMAN] or [seat for seat in seats if seat.learner] or seats
    said = {seat.role: "\n".join(turn.text for turn in episode.turns_of(seat.role)) for seat in seats}
    return [(seat.role, seat in own, episode.reward(seat.role), said[seat.role].casefold()) for seat in seats]


def _version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}@{status.st_mtime_ns}"


def _conditions(wanted: Filter) -> tuple[str, list[object]]:
    of_game = {"outcome = ?": wanted.outcome}
    of_seat = {
        "own AND role = ?": wanted.role,
        "own AND (reward > 0) = ?": wanted.result and wanted.result == "gained",
        "instr(said, ?)": wanted.text and wanted.text.casefold(),
    }
    game, seat = ({sql: value for sql, value in tests.items() if value is not None} for tests in (of_game, of_seat))
    clauses = [*game]
    if seat:
        clauses.append(f"EXISTS (SELECT 1 FROM seats WHERE seats.number = games.number AND {' AND '.join(seat)})")
    return "".join(f" AND {clause}" for clause in clauses), [*game.values(), *seat.values()]
