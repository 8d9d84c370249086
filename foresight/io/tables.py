"""Read CSV and TSV, as spreadsheets in any country save them."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from foresight.errors import UserError
from foresight.io.files import FORMULA, Record
from foresight.io.text import LONGEST_LINE, raw_lines

_DELIMITERS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[\r\n]*')  # the line with which Excel names the delimiter


def read_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the cells of each row that is not blank, undoing what `csv_text` does to formulas."""
    start = [line for line in itertools.islice(raw_lines(path), 20) if line.strip()] or [""]
    declared = _DECLARATION.fullmatch(start[0])
    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(raw_lines(path), delimiter=declared[1] if declared else _delimiter(path, start))
    try:
        for row in itertools.islice(filter(lambda row: "".join(row).strip(), reader), bool(declared), None):
            cells = [text[1:] if text[:1] == "'" and FORMULA.match(text[1:]) else text for text in row]
            yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not valid CSV ({error}).") from error


def _delimiter(path: Path, start: list[str]) -> str:
    import clevercsv  # slow to import

    # The sample is the header, twice, as the library compares rows. The commas in the prose below would outvote it.
    header = next((line for line in start if set(line) & set(_DELIMITERS)), start[0])
    dialect = clevercsv.Detector().detect((header[:2000].rstrip("\r\n") + "\n") * 2, delimiters=_DELIMITERS)
    if dialect is None:
        raise UserError(f"{path}: cannot tell what separates its columns. Name it in a first line such as `sep=;`.")
    return dialect.delimiter or ","  # a single column has none, and `csv` wants one


def read_csv(path: Path) -> Iterator[tuple[str, Record]]:
    """Yield each row as a record, whose keys are the header's names in lower case."""
    rows = read_rows(path)
    names = [name.strip().casefold() for name in next(rows, ("", []))[1]]
    for place, cells in rows:
        if "".join(cells[len(names) :]).strip():
            raise UserError(f"{place}: not valid CSV (more cells than the header has).")
        yield place, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
