"""Read the records of one file of a user's dataset, whichever kind of file it is."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from foresight.errors import UserError
from foresight.io.files import Record
from foresight.io.records import fold_keys, read_records
from foresight.io.tables import SHEETS, read_csv

DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", *SHEETS, ".parquet", ".arrow")
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".xlsx", ".xls", ".ods")
_BATCH = 500  # rows of Parquet that are in memory together


def read_dataset_file(path: Path, columns: Collection[str] = ()) -> Iterator[tuple[str, Record]]:
    """Yield each record after its place, with its keys in lower case and without nulls.

    A spreadsheet's header is known by the `columns` that are expected, and its cells stay text.
    """
    suffix = path.suffix.casefold()
    if suffix in PACKED_SUFFIXES:
        raise UserError(f"{path}: {suffix} files are not read. Unpack it, or save it as JSON Lines, CSV or Parquet.")
    if suffix in SHEETS:
        records = read_csv(path, columns)
    elif suffix in (".parquet", ".arrow") or _begins_as_parquet(path):
        records = _read_columnar(path)
    else:
        records = read_records(path)
    empty = True
    for place, record in records:
        empty = False
        yield place, fold_keys(record, place)
    if empty:
        raise UserError(f"{path} is empty: it has no rows below its header.")


def _begins_as_parquet(path: Path) -> bool:
    """`foresight export` writes Parquet under whatever name it is given."""
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _read_columnar(path: Path) -> Iterator[tuple[str, Record]]:
    """Read Parquet, or the Arrow stream in which `datasets` saves."""
    import pyarrow.parquet  # slow to import

    arrow = path.suffix.casefold() == ".arrow"
    try:
        with path.open("rb") as file:
            batches = pyarrow.ipc.open_stream(file) if arrow else pyarrow.parquet.ParquetFile(file).iter_batches(_BATCH)
            rows = (row for batch in batches for row in _rows_of(batch, path))
            yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except (OSError, pyarrow.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0].rstrip(".")
        raise UserError(f"Cannot read {path} as {'Arrow' if arrow else 'Parquet'}: {cause}.") from error


def _rows_of(batch: Any, path: Path) -> list[Record]:
    """`datasets` stores a field of mixed types as JSON text, and a label as its number. It turns them back."""
    if len(set(batch.schema.names)) < len(batch.schema.names):
        raise UserError(f"{path}: a column is given twice among {', '.join(batch.schema.names)}.")
    rows = batch.to_pylist()
    as_json = [field.name for field in batch.schema if "arrow.json" in str(field.type)]
    if not as_json and b"ClassLabel" not in (batch.schema.metadata or {}).get(b"huggingface", b""):
        return rows
    from datasets import ClassLabel, Features  # slow to import

    for name, feature in Features.from_arrow_schema(batch.schema).items():
        column = [row[name] for row in rows]
        if name in as_json:
            column = Features({name: feature}).decode_column(column, name)
        elif isinstance(feature, ClassLabel):
            column = [None if label in (None, -1) else feature.int2str(label) for label in column]
        for row, value in zip(rows, column, strict=True):
            row[name] = value
    return rows
