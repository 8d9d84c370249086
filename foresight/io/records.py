"""JSON and JSON Lines, and from their objects to typed ones."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from foresight.errors import UserError, describe
from foresight.io.files import FORMAT, Record
from foresight.io.text import read_lines, read_text, text_chunks

Model = TypeVar("Model", bound=BaseModel)

LONGEST_JSON = 1_000_000_000  # characters, in a file that has to be read whole


def read_json(path: Path) -> Any:
    return _decode(read_text(path, LONGEST_JSON), str(path), whole=True)


def read_records(path: Path) -> Iterator[tuple[str, Record]]:
    """The objects of a JSON Lines file or a JSON array, or a file's one object."""
    start = next(text_chunks(path), "").lstrip()
    records: Iterator[tuple[str, Any]]
    if start.startswith("["):
        records = ((f"{path}, item {n}", item) for n, item in enumerate(read_json(path) or _no_items(path), 1))
    elif re.match(r"\{[ \t]*[\r\n]", start):
        records = iter([(str(path), read_json(path))])
    else:
        records = ((place, _decode(line, place)) for place, line in read_lines(path))
    for place, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected a JSON object.")
        yield place, record


def _no_items(path: Path) -> list[Any]:
    raise UserError(f"{path} is empty: its array has no items.")


def _decode(text: str | bytes, place: str, whole: bool = False) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        cause, _, where = str(error).rpartition(" at line ")
        line, _, column = where.partition(" column ")
        cause = cause.replace("recursion limit exceeded", "nested deeper than the limit of 200")
        raise UserError(f"{place}{f', line {line}' * whole}: not valid JSON ({cause}, column {column}).") from error


def check_format(version: object, place: str) -> None:
    if str(version) != str(FORMAT):
        raise UserError(f"{place} has format {version}, and this version reads {FORMAT}. Upgrade Foresight.")


def parse(model: type[Model], record: Record, place: str) -> Model:
    if "format" in model.model_fields and isinstance(record, dict):
        check_format(record.get("format", FORMAT), place)
    try:
        return model.model_validate(record)
    except ValidationError as error:
        raise UserError(f"{place}: {describe(error)}.") from error


def parse_line(model: type[Model], line: bytes, place: str) -> Model:
    return parse(model, _decode(line, place), place)


def read_models(model: type[Model], path: Path) -> Iterator[Model]:
    return (parse(model, record, place) for place, record in read_records(path))
