"""Tell the user what was left out of an input or assumed about it, once however often it is read."""

import functools
import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

_MOST_NAMES = 12  # in one message


@functools.cache
def notice_once(message: str) -> None:
    """Warns, but only the first time in a command."""
    logging.getLogger("foresight").warning(message)


def listed(names: Iterable[str]) -> str:
    """Join names for a message, cutting a long list short."""
    names = list(names)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


class Tally:
    """A count of the rows of one dataset that were left out, and of the fields that were ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0
        self.ignored: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def leave_out(self, reason: str, place: str) -> None:
        """Count the row at `place` as left out."""
        self._left_out[reason] += 1
        self._first.setdefault(reason, place)

    def report(self) -> None:
        """Give one notice for each reason to leave rows out, and one for all that was ignored."""
        for reason, count in self._left_out.items():
            share = f"{count} of {self.rows} rows"
            notice_once(f"{self.path}: left out {share}: {reason}. The first is {self._first[reason]}.")
        if self.ignored:
            fields = ", ".join(f"{name} (in {count} of {self.rows} rows)" for name, count in self.ignored.items())
            notice_once(f"{self.path}: ignored {fields}.")
