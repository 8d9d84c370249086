"""Read YAML in which `no` and `007` stay text and `1e-5` is a number.

A field that wants something else converts them. JSON is read too, however it is indented.
"""

import copy
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import yaml

from foresight.errors import UserError
from foresight.io.files import FORMAT, Record
from foresight.io.records import check_format
from foresight.io.text import read_text

LONGEST_YAML = 1_000_000  # characters
DEEPEST = 50
MOST_VALUES = 100_000  # with every alias written out
_WHOLE = r"[-+]?(?:0|[1-9][0-9]{0,99})"
KEYLESS = "#from-a-file"
_ENDPOINT = re.compile(r"(?is)([^=]*=)?\s*openai:.*@https?://")  # perhaps after a role
_SCALARS = {
    "null": r"~|null|Null|NULL",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": _WHOLE,
    "float": rf"(?:{_WHOLE}(?:\.[0-9]*)?|[-+]?\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _SCALARS.items()]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def scan_to_next_token(self) -> None:
        """Skip tabs wherever they are not YAML's indentation, as in JSON. PyYAML alone refuses them all."""
        super().scan_to_next_token()
        while self.peek() == "\t" and (self.flow_level or not self.allow_simple_key):
            self.forward()
            super().scan_to_next_token()

    def construct_scalar(self, node: Any) -> Any:
        """Join the two escapes with which JSON writes an emoji."""
        return super().construct_scalar(node).encode("utf-16", "surrogatepass").decode("utf-16")

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._values
        self._depth += 1
        if self._depth > DEEPEST:
            problem = f"nested deeper than the limit of {DEEPEST}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias without a size lies within what it stands for, so it has no end.
        self._values += self._sizes.get(node, MOST_VALUES) if isinstance(event, yaml.AliasEvent) else 1
        self._sizes.setdefault(node, self._values - before)
        if self._values > MOST_VALUES:
            problem = f"more than the limit of {MOST_VALUES:,} values, counting what aliases repeat"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value.casefold() in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value.casefold())
        return node


@functools.lru_cache(64)
def _loaded(text: str) -> Any:
    """Planning a study reads the same few presets and recipes a thousand times."""
    return yaml.load(text, _Loader)


def parse_yaml(text: str, place: str) -> Any:
    """Return the value of a YAML text, and name its place and line if it is not valid."""
    try:
        return copy.deepcopy(_loaded(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{place}, line {line}: not valid YAML ({error.problem}).") from error
    except (yaml.YAMLError, ValueError, KeyError) as error:  # the last two from a tag that does not fit its value
        raise UserError(f"{place}: not valid YAML ({str(error).splitlines()[0]}).") from error


def read_yaml(path: Path) -> Record:
    """Return the `key: value` pairs of a YAML file, which may say which `format` it is in."""
    content = parse_yaml(read_text(path, LONGEST_YAML), str(path))
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `key: value` pairs.")
    check_format(content.pop("format", FORMAT), str(path))
    return keyless(content)


def keyless(content: Any) -> Any:
    """Marks each endpoint in a file's content. The file may be somebody else's, so its addresses get no key."""
    return map_texts(content, lambda text: text + KEYLESS * bool(_ENDPOINT.match(text)))


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Returns lists and dicts of any depth with each text changed."""
    if isinstance(value, dict):
        return {key: map_texts(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
