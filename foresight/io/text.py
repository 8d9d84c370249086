"""From a file's bytes to text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from foresight.errors import UserError

LONGEST_LINE = 32_000_000  # characters


@contextmanager
def opened(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    try:
        with path.open("rb") as file:
            utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with path.open(encoding="utf-16" if utf16 else "utf-8-sig", newline=newline) as text:
            yield text
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def raw_lines(path: Path, newline: str | None = None) -> Iterator[str]:
    blank = True
    with opened(path, newline) as text:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise UserError(f"{path}, line {number}: longer than the limit of {LONGEST_LINE:,} characters.")
            if "\0" in line:
                raise UserError(f"{path}, line {number}: has a NUL byte, so it is not UTF-8 text. Save it as UTF-8.")
            blank = blank and not line.strip()
            yield line.lstrip("\ufeff")  # of a file that was appended to another
    if blank:
        raise UserError(f"{path} is empty.")


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The lines that are not blank."""
    return ((f"{path}, line {n}", line.strip()) for n, line in enumerate(raw_lines(path), 1) if line.strip())


def read_text(path: Path, longest: int) -> str:
    with opened(path) as file:
        # A character takes at most 4 bytes, so a file that is far too long is refused unread.
        text = "" if (huge := path.stat().st_size > 4 * longest + 4) else file.read()
    if huge or len(text) > longest:
        raise UserError(f"{path} is longer than the limit of {longest:,} characters.")
    if not text.strip():
        raise UserError(f"{path} is empty.")
    return text
