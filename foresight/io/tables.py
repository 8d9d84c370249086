"""CSV, as spreadsheets in any country save it."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from foresight.errors import UserError
from foresight.io.files import FORMULA, Record
from foresight.io.text import LONGEST_LINE, raw_lines

_DELIMITERS = ",;\t|"


def read_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The rows that are not blank. It undoes what `csv_text` does to formulas."""
    csv.field_size_limit(LONGEST_LINE)
    start = [line for line in itertools.islice(raw_lines(path), 20) if line.strip()] or [""]
    declared = re.fullmatch(r'"?sep=(.)"?', start[0].strip("\r\n"))  # Excel's
    first = next((line for line in start if set(line) & set(_DELIMITERS)), "")
    delimiter = declared[1] if declared else max(_DELIMITERS, key=re.sub('"[^"]*"', "", first).count)
    reader = csv.reader(raw_lines(path, newline=""), delimiter=delimiter)
    try:
        for row in itertools.islice(filter(lambda row: "".join(row).strip(), reader), bool(declared), None):
            cells = [text[1:] if text[:1] == "'" and FORMULA.match(text[1:]) else text for text in row]
            yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not valid CSV ({error}).") from error


def read_csv(path: Path) -> Iterator[tuple[str, Record]]:
    """Each row, by the header's names in lower case."""
    rows = read_rows(path)
    names = [name.strip().casefold() for name in next(rows, ("", []))[1]]
    for place, cells in rows:
        if "".join(cells[len(names) :]).strip():
            raise UserError(f"{place}: not valid CSV (more cells than the header has).")
        yield place, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
