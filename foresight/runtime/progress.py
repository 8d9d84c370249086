"""What a run says while it works: progress bars and one-time notices."""

import logging
import os
import sys
from typing import NoReturn

from tqdm import tqdm

from foresight.runtime import ranks

log = logging.getLogger("foresight")
PROGRESS_SECONDS = "FORESIGHT_PROGRESS_SECONDS"
"""The environment variable that says how often a progress bar writes to a log file."""


def printable(text: str) -> str:
    """Escapes a text, since a model's line breaks and escape codes must not drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def progress_bar(what: str | None, total: int, unit: str, done: int = 0) -> "tqdm[NoReturn]":
    """Returns a bar on standard error, which is silent without a title or on another process than the first."""
    # A log file gets a line now and then instead of ten a second.
    interval = 0.2 if sys.stderr.isatty() else float(os.environ.get(PROGRESS_SECONDS, 30))
    hidden = not (what and ranks.is_first())
    return tqdm(None, what, total, initial=done, unit=unit, mininterval=interval, dynamic_ncols=True, disable=hidden)
