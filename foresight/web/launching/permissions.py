"""What the page may name. A name can be code, an address or a file, so all that is not plainly harmless is refused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foresight.algorithms.registry import ALGORITHMS
from foresight.games import GAMES
from foresight.io import Record, read_yaml, shipped
from foresight.models.source import TINY
from foresight.web.guards import Refusal

_PLAIN = re.compile(r"-?\w[\w ,.+-]{0,99}|cuda:\d+|")
# Even as plain words, these name a secret, a service, a cluster or a folder of code.
_ONLY_IF_ALLOWED = ("endpoint.key_variable", "runtime.trackers", "runtime.workers", "harness.tasks_folder")
_PROSE = ("gamabench.persona", "eval.rubric", "reward.rubric")
_SAFE_GAMES = re.compile(r"pettingzoo:(tictactoe|connect_four|chess)|openspiel:\w+|textarena:[\w-]+")


@dataclass(frozen=True)
class Permissions:
    """The page may use plain words, files in its two folders, and what the command line has `allowed`."""

    runs: Path  # resolved, as is the next
    scenarios: Path
    allowed: Sequence[str] = ()

    def offer(self) -> dict[str, list[str]]:
        """List the names that the form suggests."""
        arenas = sorted(path.stem for path in shipped("configs/arenas").glob("*.yaml"))
        arenas += sorted(map(str, self.scenarios.glob("arenas/[!.]*.yaml")))
        models = [TINY, *read_yaml(shipped("configs/models.yaml"))]
        return {"model": models, "task": [*GAMES, *arenas], "algo": [*ALGORITHMS], "allowed": [*self.allowed]}

    def holds(self, path: Path) -> bool:
        """Tell whether a path leads into one of the page's folders, with all links followed."""
        return any(path.resolve().is_relative_to(folder) for folder in (self.runs, self.scenarios))

    def check_name(self, name: str, place: str) -> None:
        """Refuse a name unless it is allowed, or a plain word that is no file, or a file in the page's folders."""
        name = name.strip()
        if name in self.allowed:
            return
        is_own_file = _exists(name) and ":" not in name and self.holds(Path(name))
        if not is_own_file and (_exists(name) or not _PLAIN.fullmatch(name)):
            raise _refusal(place, name)

    def check_game(self, name: str, place: str) -> None:
        """Refuse a game that could be someone's code or server."""
        if not _SAFE_GAMES.fullmatch(name.strip()) or _exists(name.partition(":")[0]):
            self.check_name(name, place)

    def check_settings(self, flat: Record) -> None:
        """Refuse settings, given by their flat keys, that name what the page may not."""
        for key, value in flat.items():
            if key in _ONLY_IF_ALLOWED:
                for name in (str(one) for one in _values(value) if str(one) not in self.allowed):
                    raise _refusal(key, name)
            elif key not in _PROSE:
                for name in (one for one in _values(value) if isinstance(one, str)):
                    self.check_name(name.partition("=")[2] if key == "seats" else name, key)


def _exists(name: str) -> bool:
    return bool(name) and len(name) < 255 and "\0" not in name and Path(name).exists()


def _values(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield value


def _refusal(place: str, name: str) -> Refusal:
    advice = "Beyond plain names and its own folders, start the viewer with --allow and that name."
    return Refusal(403, f"{place}: the page may not name {name[:200]!r}. {advice}")
