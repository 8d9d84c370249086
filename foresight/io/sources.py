"""Find the files that a dataset stands for, be it a file, a folder or on the Hub, and read their records."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from foresight.errors import UserError
from foresight.io.files import Record
from foresight.io.notices import listed, notice_once
from foresight.io.records import fold_keys, read_json, read_records
from foresight.io.tables import SHEETS, read_csv

DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", *SHEETS, ".parquet", ".arrow")
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".xlsx", ".xls", ".ods")
_BATCH = 500  # rows of Parquet that are in memory together
_CARD = "README.md"
_SUFFIXES = (*DATA_SUFFIXES, *PACKED_SUFFIXES)
_EPISODE_FILES = ("sft.jsonl", "episodes.jsonl")  # of our stages, whose other files are no dialogues
_METADATA = ("manifest.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_TRAINING = re.compile(r"(?<![a-z])train(ing)?(?![a-z])", re.IGNORECASE)
_HELD_OUT = re.compile(r"(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval(uation)?)(?![a-z])", re.IGNORECASE)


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


def dataset_files(path: Path) -> list[Path]:
    """Return the local files that an entry of `data.files`, `reward.files` or `sft.instructions` stands for.

    A file stands for itself, and a folder for the files of its training split. `owner/name` stands for those of a
    Hub dataset, which are downloaded; `hf://datasets/owner/name/PATTERN` picks some of its files.
    """
    if path.is_dir():
        return _training_files(path, path)
    if path.parts[:2] == ("hf:", "datasets") and len(path.parts) > 3:
        return _download(path, "/".join(path.parts[2:4]), "/".join(path.parts[4:]))
    if _is_hub_id(path):
        return _download(path, path.as_posix(), "")
    return [path]


def _is_hub_id(path: Path) -> bool:
    """A mistyped file name must not be sent to the Hub."""
    looks_local = path.parent.exists() or path.suffix.casefold() in (*_SUFFIXES, ".txt")
    return not looks_local and bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix()))


def _training_files(folder: Path, entry: Path) -> list[Path]:
    if (folder / "state.json").exists() and (folder / "dataset_info.json").exists():
        # `save_to_disk` lists its shards, and `map` may have left others beside them.
        return [folder / shard["filename"] for shard in read_json(folder / "state.json")["_data_files"]]
    if (folder / "dataset_dict.json").exists():
        splits = _choose(entry, read_json(folder / "dataset_dict.json")["splits"], [])
        return [file for split in splits for file in _training_files(folder / split, entry)]
    names = _data_files(folder)
    ours = [name for name in _EPISODE_FILES if name in names and (folder / "manifest.json").exists()]
    return [folder / name for name in ours or _choose(entry, names, _card_patterns(folder, entry))]


def _data_files(folder: Path) -> list[str]:
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    visible = (file for file in files if not any(part.startswith((".", "__")) for part in file.parts))
    return sorted(f.as_posix() for f in visible if f.suffix.casefold() in _SUFFIXES and f.name not in _METADATA)


def _choose(entry: Path, names: list[str], patterns: list[str]) -> list[str]:
    """Take the names that match `patterns`, or else those of the training split, and report the others."""
    if patterns:
        chosen = [name for name in names if _matches(name, patterns)]
    else:
        unreserved = [name for name in names if not _HELD_OUT.search(name)]
        chosen = [name for name in unreserved if _TRAINING.search(name)] or unreserved
    if not chosen:
        found = f"It has {listed(names)}: name the one to read" if names else f"Expected {listed(DATA_SUFFIXES)}"
        wanted = f"file that matches {listed(patterns)}" if patterns else "training data"
        raise UserError(f"{entry} has no {wanted}. {found}.")
    if others := sorted(set(names).difference(chosen)):
        notice_once(f"{entry}: reading {listed(chosen)}, and leaving out {listed(others)}.")
    return chosen


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _card_patterns(folder: Path, entry: Path) -> list[str]:
    """Return the file patterns that the dataset card gives for its default subset's training split, if it does."""
    if not (folder / _CARD).is_file():
        return []
    import yaml
    from datasets.data_files import sanitize_patterns  # slow to import
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCard

    try:
        subsets = MetadataConfigs.from_dataset_card_data(DatasetCard.load(folder / _CARD).data)
        default = subsets.get_default_config_name()
    except (ValueError, yaml.YAMLError) as error:
        raise UserError(f"{entry}: the header of its {_CARD} is not valid ({error}).") from error
    if not subsets:
        return []
    if ours := [name for name in _EPISODE_FILES if subsets.get(Path(name).stem, {}).get("data_files") == name]:
        return ours  # as `foresight push` writes the card
    how = f"Name the files to read, such as {entry if entry.is_dir() else 'hf://datasets/OWNER/NAME'}/FILE."
    if default is None:
        raise UserError(f"{entry} has the subsets {listed(subsets)}, and none is the default. {how}")
    if others := [name for name in subsets if name != default]:
        notice_once(f"{entry}: reading the subset {default}, and leaving out {listed(others)}.")
    subset = subsets[default]
    if "data_files" not in subset:
        raise UserError(f"{entry}: its {_CARD} does not list the files of the subset {default}. {how}")
    splits = sanitize_patterns(subset["data_files"])
    if "train" not in splits:
        raise UserError(f"{entry} has the splits {listed(splits)}, and none is `train`. {how}")
    if others := [name for name in splits if name != "train"]:
        notice_once(f"{entry}: reading the split train, and leaving out {listed(others)}.")
    # In `fnmatch`, one star already crosses folders.
    return [Path(subset.get("data_dir", ""), pattern).as_posix().replace("**/", "*") for pattern in splits["train"]]


def _download(entry: Path, repo: str, pattern: str) -> list[Path]:
    """Fetch the card first, so that other subsets and splits need not be."""
    patterns = [pattern, f"{pattern}/*"] if pattern else _card_patterns(_snapshot(entry, repo, [_CARD]), entry)
    if not patterns:
        return _training_files(_snapshot(entry, repo, [f"*{suffix}" for suffix in _SUFFIXES]), entry)
    folder = _snapshot(entry, repo, patterns)
    # The cache may hold more of this dataset, from other runs.
    matching = [name for name in _data_files(folder) if _matches(name, patterns)]
    return [folder / name for name in _choose(entry, matching, patterns)]


def _snapshot(entry: Path, repo: str, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download  # slow to import

    try:
        return Path(snapshot_download(repo, repo_type="dataset", allow_patterns=patterns))
    except (OSError, errors.HTTPError, errors.HFValidationError) as error:
        raise UserError(
            f"Cannot read {entry}: No such file or folder, and the Hub did not give the dataset {repo} "
            f"({' '.join(str(error).split())[:200]}). If it is private or gated, run `hf auth login`."
        ) from error
