"""Turn a file's bytes into text: UTF-8, or UTF-16 with a byte-order mark, a piece at a time."""

import io
from collections.abc import Iterator
from pathlib import Path

import webencodings  # type: ignore[import-untyped, unused-ignore]

from foresight.errors import UserError

LONGEST_LINE = 32_000_000  # characters
_CHUNK = 2**16  # bytes


def text_chunks(path: Path) -> Iterator[str]:
    """Yield a file's text in pieces, so that a file of any length takes the same memory."""
    try:
        with path.open("rb") as file:
            chunks, _ = webencodings.iter_decode(iter(lambda: file.read(_CHUNK), b""), "utf-8", errors="strict")
            yield from chunks
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def raw_lines(path: Path) -> Iterator[str]:
    """Yield every line with its own line end, and refuse a file that has only blank ones."""
    blank = True
    for number, line in enumerate(_split_lines(text_chunks(path)), 1):
        if len(line) > LONGEST_LINE:
            raise UserError(f"{path}, line {number}: longer than the limit of {LONGEST_LINE:,} characters.")
        if "\0" in line:
            raise UserError(f"{path}, line {number}: has a NUL byte, so it is not UTF-8 text. Save it as UTF-8.")
        blank = blank and not line.strip()
        yield line.lstrip("\ufeff")  # of a file that was appended to another
    if blank:
        raise UserError(f"{path} is empty.")


def _split_lines(chunks: Iterator[str]) -> Iterator[str]:
    """Split at LF, CR or CRLF alone: `str.splitlines` would also split at characters that JSON allows in a string."""
    held: list[str] = []  # the start of a line that may go on in the next chunk
    for chunk in chunks:
        held.append(chunk)
        if "\n" in chunk or "\r" in chunk:
            *lines, last = io.StringIO("".join(held), newline="")
            yield from lines
            held = [last]
        elif sum(map(len, held[1:])) > LONGEST_LINE:
            break  # it will be refused, so the rest need not be read
    yield from io.StringIO("".join(held), newline="")


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, stripped, after its place."""
    return ((f"{path}, line {n}", text) for n, line in enumerate(raw_lines(path), 1) if (text := line.strip()))


def read_text(path: Path, longest: int) -> str:
    """Return a whole file, and refuse it as soon as it passes `longest` characters."""
    chunks, length = [], 0
    for chunk in text_chunks(path):
        chunks.append(chunk)
        if (length := length + len(chunk)) > longest:
            raise UserError(f"{path} is longer than the limit of {longest:,} characters.")
    if all(chunk.isspace() for chunk in chunks):
        raise UserError(f"{path} is empty.")
    return "".join(chunks)
