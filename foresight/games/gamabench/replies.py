"""Reads a move out of a reply as models write them: JSON in prose or fences, quoted numbers, any letter case."""

import re
from collections.abc import Collection

from foresight.games.base import UnusableReply

_VALUE = r"""(?:"([^"\n]*)"|'([^'\n]*)'|(\{[^{}]*\}|\[[^\[\]]*\]|[\w.+-]+))"""
_INTEGER = re.compile(r"([+-]?[0-9]{1,9})(?:\.0*)?")


def field(text: str, key: str) -> str:
    """Return the last value given for the key, so that a draft or an echo of the format does not count."""
    values = re.findall(rf"""["']{key}["']\s*:\s*{_VALUE}""", text, re.IGNORECASE)
    if not values:
        raise UnusableReply
    return "".join(values[-1]).strip().casefold()


def integer(value: str, allowed: Collection[int]) -> int:
    """Read a value as one of the allowed integers, or raise UnusableReply."""
    found = _INTEGER.fullmatch(value.strip())
    if not found or int(found[1]) not in allowed:
        raise UnusableReply
    return int(found[1])


def word(value: str, allowed: Collection[str]) -> str:
    """Return the value if it is one of the allowed words, or raise UnusableReply."""
    if value not in allowed:
        raise UnusableReply
    return value


def integers(value: str, allowed: Collection[int]) -> list[int]:
    """Read the values of a list or an object as allowed integers, in the order written."""
    items = value.strip("{}[], \n").split(",")
    return [integer(item.rpartition(":")[2].strip().strip("\"'"), allowed) for item in items]
