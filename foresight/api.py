"""The public Python API, which later releases keep. docs/api.md lists it."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from foresight.cli.main import main
from foresight.episode import Episode, Instance, Payoff, Seat, Turn
from foresight.errors import UserError
from foresight.games.base import Game, Script, UnusableReply
from foresight.games.listed import pick, random_legal
from foresight.io import Section, read_models

__all__ = [
    "Episode", "Game", "Instance", "Payoff", "Script", "Seat", "Section", "Turn", "UnusableReply", "UserError",
    "load_episodes", "pick", "random_legal", "run",
]  # fmt: skip


def run(*arguments: str | PathLike[str] | float) -> int:
    """Runs a command, as in `run("sft", "tiny", "RSA")`, and returns its exit status."""
    return main([str(argument) for argument in arguments])


def load_episodes(path: str | PathLike[str]) -> Iterator[Episode]:
    """The episodes of a file, one at a time."""
    return read_models(Episode, Path(path))
