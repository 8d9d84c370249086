"""Writing files so that they appear whole or not at all, and telling whether they have changed."""

import csv
import functools
import hashlib
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from foresight.errors import UserError

Record = dict[str, Any]
T = TypeVar("T")
FORMAT = 1  # of all that Foresight stores
ROLES = "roles.json"  # lists the roles of a checkpoint that has a folder of weights for each
Input = Path | str
"""A file or a folder of weights, which counts by its content; or a digest that was taken already, as of code."""
FORMULA = re.compile(r"[\t\r']|\s*[=+@-]")


def shipped(relative: str) -> Path:
    """Finds a file under configs/ or datasets/: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "_shipped"
    return (in_wheel if in_wheel.is_dir() else package.parent) / relative


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yields the items in lists of this size, so that a file of any length takes the same memory."""
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def slug(name: str) -> str:
    """Returns a name that is safe as a folder's."""
    return re.sub(r"[^\w.+-]", "-", name)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path, which becomes `path` once the block has ended well."""
    scratch = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)  # on a full disk, its room is needed


def move_files(source: Path, target: Path) -> None:
    """Moves a folder's files into another folder, each whole or not at all."""
    for file in source.iterdir():
        with atomic(target / file.name) as scratch:
            file.replace(scratch)


def write_text(path: Path, text: str) -> None:
    """Writes a file in UTF-8, whole or not at all."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    """Writes indented JSON, whole or not at all."""
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_models(path: Path, models: Iterable[BaseModel]) -> None:
    """Writes JSON Lines, one model at a time, whole or not at all."""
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
    """Returns one short hash of the content of these files, in their order."""
    with ThreadPoolExecutor() as pool:  # a large model's shards take seconds each
        return hashlib.sha256(b"".join(pool.map(_hash_as_it_is, paths))).hexdigest()[:16]


def role_folders(checkpoint: Path) -> dict[str, Path]:
    """Returns the folder of each role's weights, or nothing if the checkpoint's roles share theirs."""
    roles = json.loads((checkpoint / ROLES).read_bytes()) if (checkpoint / ROLES).is_file() else []
    return {role: checkpoint / slug(role) for role in roles}


def hash_input(source: Input) -> str:
    """Returns the hash by which manifests know an input."""
    if isinstance(source, str):
        return source
    if source.is_dir():
        folders = role_folders(source).values() or [source]
        return hash_files(f for one in folders for f in sorted([*one.glob("*.safetensors"), *one.glob("*config.json")]))
    return hash_files([source])


def _hash_as_it_is(path: Path) -> bytes:
    try:
        status = path.stat()
        return _hash_file(path.resolve(), status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


@functools.cache
def _hash_file(path: Path, *version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
