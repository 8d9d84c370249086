"""Reads a move out of a reply as models write them: JSON in prose or fences, quoted numbers, any letter case."""

import re
from collections.abc import Collection

from foresight.games.base import UnusableReply

_VALUE = r"""(?:"([^"\n]*)"|'([^'\n]*)'|(\{[^{}]*\}|\[[^\[\]]*\]|[\w.+-]+))"""
_INTEGER = re.compile(r"([+-]?[0-9]{1,9})(?:\.0*)?")


def field(text: str, key: str) -> str:
    """The last value given for the key, so that a draft or an echo of the format does not count."""
    values = re.findall(rf"""["']{key}["']\s*:\s*{_VALUE}""", text, re.IGNORECASE)
    if not values:
        raise UnusableReply
    return "".join(values[-1]).strip().casefold()


def integer(value: str, allowed: Collection[int]) -> int:
    found = _INTEGER.fullmatch(value.strip())
    if not found or int(found[1]) not in allowed:
        raise UnusableReply
    return int(found[1])


def word(value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise UnusableReply
    return value


def integers(value: str, allowed: Collection[int]) -> list[int]:
    """The values of a list or an object, in the order written."""
    return [
        integer(item.rpartition(":")[2].strip().strip("\"'"), allowed) for item in value.strip("{}[], \n").split(",")
    ]
