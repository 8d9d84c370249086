"""Search spaces, and the scoring of their programs. Each score is kept as it arrives, so a stopped search goes on."""

import functools
import hashlib
import math
import multiprocessing
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from foresight.config.schema import Config
from foresight.config.settings import EvolveSettings
from foresight.errors import UserError, suggest
from foresight.evolve.sandbox import Candidate, CandidateFailure, running
from foresight.io import read_json, shipped, write_json, write_text
from foresight.runtime import load_object, progress_bar, usable_cores

_BUILT_IN = {"cartpole": "foresight.evolve.cartpole:CartPole", "foresight": "foresight.evolve.credit:Credit"}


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


class Job(NamedTuple):
    """One program, to be tried on each of some seeds."""

    code: str
    seeds: Sequence[int]
    held_out: bool = False


class Outcome(NamedTuple):
    """A program has a score for each seed, or else the cause of its first failure."""

    scores: list[float]
    failure: str | None = None


def find_space(spec: str) -> type[Space]:
    """Finds a built-in space by its name, or the user's own as `file.py:Name`."""
    if ":" not in spec and spec.casefold() not in _BUILT_IN:
        raise UserError(f"Unknown space {spec!r}. Your own is written file.py:Name. {suggest(spec, _BUILT_IN)}")
    space = load_object(_BUILT_IN.get(spec.casefold(), spec))
    if not (isinstance(space, type) and issubclass(space, Space)):
        raise UserError(f"{spec} must be a subclass of foresight.api.Space.")
    missing = [fact for fact in ("name", "task", "seeds") if not getattr(space, fact, None)]
    if missing := missing + sorted(space.__abstractmethods__):
        raise UserError(f"{spec} needs `{missing[0]}`. See docs/evolve.md.")
    return space


def try_out(spec: str, settings: EvolveSettings, job: Job) -> Outcome:
    """Runs each trial in a new process. An error in the space's own code is not the candidate's, and is raised."""
    space, scores = find_space(spec)(settings), []
    for seed in job.seeds:
        try:
            with running(job.code, seed, settings) as candidate:
                scores.append(float(space.fitness(candidate, seed, job.held_out)))
        except CandidateFailure as failure:
            return Outcome([], str(failure))
    return Outcome(scores) if all(map(math.isfinite, scores)) else Outcome([], "Its fitness is not finite.")


@dataclass(frozen=True)
class Scorer:
    """Scores programs of the space `spec`, and keeps the outcomes in the folder `kept`."""

    spec: str
    config: Config
    kept: Path

    def __call__(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Returns each job's outcome."""
        files = [self.kept / f"{hashlib.sha256(ascii(job).encode()).hexdigest()[:24]}.json" for job in jobs]
        to_do = {file: job for file, job in zip(files, jobs, strict=True) if not file.exists()}
        if to_do:
            with progress_bar("score", len(to_do), "program") as bar:
                for file, outcome in (self._on_ray if self.config.runtime.workers else self._here)(to_do):
                    write_json(file, outcome)
                    bar.update()
        return [Outcome(*read_json(file)) for file in files]

    def _here(self, jobs: dict[Path, Job]) -> Iterator[tuple[Path, Outcome]]:
        work = functools.partial(try_out, self.spec, self.config.evolve)
        workers = min(len(jobs), self.config.evolve.jobs or usable_cores())
        if workers == 1:
            yield from ((file, work(job)) for file, job in jobs.items())
            return
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
        try:
            futures = {pool.submit(work, job): file for file, job in jobs.items()}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)

    def _on_ray(self, jobs: dict[Path, Job]) -> Iterator[tuple[Path, Outcome]]:
        from foresight.rollout.engines.cluster import RETRIES, connect

        ray, limit = connect(), self.config.runtime.workers
        task, waiting, started = ray.remote(num_cpus=1, max_retries=RETRIES)(try_out), list(jobs), dict[object, Path]()
        while waiting or started:
            while waiting and (not isinstance(limit, int) or len(started) < limit):
                file = waiting.pop()
                started[task.remote(self.spec, self.config.evolve, jobs[file])] = file
            (ended,), _ = ray.wait(list(started))
            yield started.pop(ended), Outcome(*ray.get(ended))
