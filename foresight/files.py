"""The one place that reads users' files, and that writes ours so that they appear whole or not at all."""

import codecs
import csv
import functools
import hashlib
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from foresight.errors import UserError, describe

Record = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)
FORMULA = re.compile(r"[\t\r']|\s*[=+@-]")


def shipped(relative: str) -> Path:
    """A file under configs/ or datasets/: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "_shipped"
    return (in_wheel if in_wheel.is_dir() else package.parent) / relative


def slug(name: str) -> str:
    """A name that is safe as a folder's."""
    return re.sub(r"[^\w.+-]", "-", name)


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place ("FILE, line N") for error messages."""
    return ((f"{path}, line {n}", line.strip()) for n, line in enumerate(_lines(path), 1) if line.strip())


def _lines(path: Path, newline: str | None = None) -> Iterator[str]:
    blank = True
    try:
        with path.open("rb") as file:
            utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with path.open(encoding="utf-16" if utf16 else "utf-8-sig", newline=newline) as text:
            for line in text:
                blank = blank and not line.strip()
                yield line
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if blank:
        raise UserError(f"{path} is empty.")


def read_json(path: Path) -> Any:
    try:
        return json.loads("".join(_lines(path)))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error


def read_yaml(path: Path) -> Record:
    try:
        content = yaml.safe_load("".join(_lines(path)))
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` pairs.")
    return content


def read_records(path: Path) -> Iterator[tuple[str, Record]]:
    """The objects of a JSON Lines file or a JSON array, each after its place."""
    lines = read_lines(path)
    first = next(lines)
    if first[1].startswith("["):
        records = ((f"{path}, item {n}", item) for n, item in enumerate(read_json(path) or _no_items(path), 1))
    else:
        records = ((place, _parse_line(place, line)) for place, line in itertools.chain([first], lines))
    for place, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected a JSON object.")
        yield place, record


def read_csv(path: Path) -> Iterator[tuple[str, Record]]:
    """Each row after its place. It undoes what `csv_text` does to formulas."""
    reader = csv.DictReader(_lines(path, newline=""), restval="")
    try:
        for row in reader:
            if None in row:
                raise csv.Error("more cells than the header has")
            cells = {
                key: text[1:] if text[:1] == "'" and FORMULA.match(text[1:]) else text for key, text in row.items()
            }
            yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not valid CSV ({error}).") from error


def _no_items(path: Path) -> list[Any]:
    raise UserError(f"{path} is empty: its array has no items.")


def _parse_line(place: str, line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise UserError(f"{place}: not valid JSON ({error.msg}, column {error.colno}).") from error


def parse(model: type[Model], record: Record, place: str) -> Model:
    try:
        return model.model_validate(record)
    except ValidationError as error:
        raise UserError(f"{place}: {describe(error)}.") from error


def read_models(model: type[Model], path: Path) -> Iterator[Model]:
    return (parse(model, record, place) for place, record in read_records(path))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which becomes `path` once the block has ended well."""
    scratch = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    yield scratch
    with scratch.open("rb+") as file:
        os.fsync(file.fileno())
    scratch.replace(path)


def move_files(source: Path, target: Path) -> None:
    for file in source.iterdir():
        with atomic(target / file.name) as scratch:
            file.replace(scratch)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_models(path: Path, models: Iterable[BaseModel]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(model.model_dump_json() + "\n" for model in models)


def csv_text(columns: Sequence[str], records: Iterable[Record]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, as does text that begins with one."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    for record in records:
        cells = (record.get(column) for column in columns)
        writer.writerow(f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in cells)
    return text.getvalue()


def hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        try:
            status = path.stat()
            digest.update(_hash_file(path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns))
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()[:16]


@functools.cache
def _hash_file(path: Path, *version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
