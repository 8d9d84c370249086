"""Read JSON and JSON Lines, and turn their objects into typed ones."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from jiter import from_json
from pydantic import BaseModel, ValidationError

from foresight.errors import UserError, describe
from foresight.io.files import FORMAT, Record
from foresight.io.text import read_lines, read_text, text_chunks

Model = TypeVar("Model", bound=BaseModel)

LONGEST_JSON = 1_000_000_000  # bytes, in a file that has to be read whole


def read_json(path: Path) -> Any:
    """Return the one JSON value in a file. A file past the limit is refused by its size, unread."""
    if path.is_file() and path.stat().st_size > LONGEST_JSON:
        raise UserError(
            f"{path} is longer than the limit of {LONGEST_JSON:,} bytes for JSON that is read whole. "
            "Save it as JSON Lines or Parquet, which may be of any length."
        )
    return parse_json(read_text(path, LONGEST_JSON), str(path), whole=True)


def read_records(path: Path) -> Iterator[tuple[str, Record]]:
    """Yield the objects of a JSON Lines file or a JSON array, or a file's one object, each after its place."""
    start = next(text_chunks(path), "").lstrip()
    records: Iterator[tuple[str, Any]]
    if start.startswith("["):
        records = ((f"{path}, item {n}", item) for n, item in enumerate(read_json(path) or _no_items(path), 1))
    elif re.match(r"\{[ \t]*[\r\n]", start):
        records = iter([(str(path), read_json(path))])
    else:
        records = ((place, parse_json(line, place)) for place, line in read_lines(path))
    for place, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected a JSON object.")
        yield place, record


def _no_items(path: Path) -> list[Any]:
    raise UserError(f"{path} is empty: its array has no items.")


def parse_json(text: str | bytes, place: str, whole: bool = False) -> Any:
    """Decode JSON, refusing a key that is given twice. If `text` is a `whole` file, an error names its line."""
    try:
        return from_json(text.encode() if isinstance(text, str) else text, catch_duplicate_keys=True)
    except ValueError as error:
        cause, _, where = str(error).rpartition(" at line ")
        line, _, column = where.partition(" column ")
        cause = cause.replace("recursion limit exceeded", "nested deeper than the limit of 200")
        cause = re.sub("Detected duplicate key (.*)", r"the key \1 is given twice", cause)
        raise UserError(f"{place}{f', line {line}' * whole}: not valid JSON ({cause}, column {column}).") from error


def fold_keys(record: Record, place: str) -> Record:
    """Return a user's record with its keys in lower case, and without the nulls that tables are filled with."""
    folded: Record = {}
    for key, value in record.items():
        if value is not None:
            if (name := key.strip().casefold()) in folded:
                raise UserError(f"{place}: the key {name!r} is given twice.")
            folded[name] = value
    return folded


def check_format(version: object, place: str) -> None:
    """Refuse a file that was stored in another format than this release's."""
    if str(version) != str(FORMAT):
        raise UserError(f"{place} has format {version}, and this version reads {FORMAT}. Upgrade Foresight.")


def parse(model: type[Model], record: Record, place: str) -> Model:
    """Validate a record as `model`, and name its place if it does not fit."""
    if "format" in model.model_fields and isinstance(record, dict):
        check_format(record.get("format", FORMAT), place)
    try:
        return model.model_validate(record)
    except ValidationError as error:
        raise UserError(f"{place}: {describe(error)}.") from error


def parse_line(model: type[Model], line: bytes, place: str) -> Model:
    """Validate one line of JSON Lines as `model`."""
    return parse(model, parse_json(line, place), place)


def read_models(model: type[Model], path: Path) -> Iterator[Model]:
    """Yield each of a file's records as `model`."""
    return (parse(model, record, place) for place, record in read_records(path))
