"""What every search space is: a task for the model, some programs to start from, and a way to score a program."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from foresight.config.settings import EvolveSettings
from foresight.evolve.sandbox import Candidate, CandidateFailure
from foresight.io import shipped, write_text


class Space(ABC):
    """A space owns the environment, the budget and the score. A candidate only answers its calls."""

    name: ClassVar[str]
    task: ClassVar[str]  # tells the model what to write
    seeds: ClassVar[Mapping[str, str]]  # the first programs, by name
    reply_tokens: ClassVar[int] = 512
    has_held_out: ClassVar[bool] = False  # if so, `fitness` knows a second task, which the search never sees

    def __init__(self, settings: EvolveSettings) -> None:
        self.settings = settings

    @abstractmethod
    def fitness(self, candidate: Candidate, seed: int, held_out: bool) -> float:
        """Runs one trial of a candidate, and returns its score, which is better the higher it is."""

    def write_winner(self, code: str, folder: Path) -> None:
        """Writes the best child as `winner.py`."""
        write_text(folder / "winner.py", f"{MODEL_WRITTEN}\n{code}")


MODEL_WRITTEN = "# A language model wrote this in `foresight evolve`. Read it before you run it outside the sandbox."


def shipped_seeds(space: str) -> dict[str, str]:
    """Reads a built-in space's first programs."""
    return {path.stem: path.read_text("utf-8") for path in sorted(shipped(f"configs/evolve/{space}").glob("*.py"))}


def as_number(answer: Any) -> float:
    """Returns a candidate's answer, or fails the candidate if that is no finite number."""
    if not isinstance(answer, int | float) or not -1e100 < answer < 1e100:
        raise CandidateFailure(f"It answered {answer!a:.60}, which is no finite number.")
    return float(answer)
