"""Mistakes that a user can mend."""

import difflib
import re
from collections.abc import Iterable

from pydantic import ValidationError


class UserError(Exception):
    """A mistake that the user can mend, and its message names the cause and the fix.

    The command line prints it without a traceback and exits 2.
    """


def is_full_disk(error: BaseException) -> bool:
    """Say whether the error means a full disk, by its text, since safetensors and PyTorch pass on no error number."""
    return bool(re.search("No space left|quota exceeded|File too large|file write failed|unexpected pos", str(error)))


def path_mistake(error: BaseException) -> str | None:
    """Return what is wrong with a path, if the error is the system's refusal of one."""
    if not isinstance(error, OSError) or not (error.filename and error.strerror):
        return None
    # mkdir says "File exists" of a file that stands where a folder is wanted.
    cause = "it is a file, and a folder is needed" if isinstance(error, FileExistsError) else error.strerror
    return f"Cannot use {error.filename2 or error.filename}: {cause}."


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else all of them."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[near[0]]}?" if near else f"Choose from: {', '.join(by_folded.values())}."


def describe(error: ValidationError) -> str:
    """Put pydantic's first five findings on one line, each after its key."""
    findings = []
    for finding in error.errors()[:5]:
        key = ".".join(map(str, finding["loc"]))
        message = finding["msg"].removeprefix("Value error, ")
        if isinstance(finding["input"], str | int | float):
            message += f" (got {str(finding['input'])[:60]!r})"
        findings.append(f"{key}: {message}" if key else message)
    return "; ".join(findings)
