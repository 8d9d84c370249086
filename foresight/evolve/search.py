"""The search: breed from the best, score the children, and at the end test the winners on what it never saw."""

import ast
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from random import Random
from statistics import fmean

from foresight.config.settings import EvolveSettings
from foresight.errors import UserError
from foresight.evaluation.intervals import estimate
from foresight.evolve.space import Job, Outcome, Space
from foresight.io import Record
from foresight.seeds import derive_seed

_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
SEARCH, CONTROL = "search", "control"
Author = Callable[[str, Sequence[str]], list[str]]
"""An author is given a batch's name and its prompts, and returns a reply to each."""
Score = Callable[[Sequence[Job]], list[Outcome]]


@dataclass
class Program:
    """One candidate of a search. The seeds are generation 0, and one that failed has no fitness."""

    id: str
    generation: int
    code: str
    parents: list[str] = field(default_factory=list)
    fitness: float | None = None
    failure: str | None = None


def fittest(programs: Sequence[Program], count: int) -> list[Program]:
    """Returns the best of those that ran. Of equals the older comes first, so a child must gain to take a place."""
    ran = [program for program in programs if program.fitness is not None]
    return sorted(ran, key=lambda program: -(program.fitness or 0.0))[:count]


def prompt_for(space: type[Space], parents: Sequence[Program]) -> str:
    """Shows the parents from the worst to the best, and asks for a better program."""
    shown = [f"This one scored {p.fitness:.3g}:\n{fenced(p.code)}" for p in reversed(fittest(parents, len(parents)))]
    request = "Write a new one that scores higher. Change or combine their ideas. Reply with one Python block alone."
    return "\n\n".join([space.task, *shown, request])


def fenced(code: str) -> str:
    """Puts code in a Markdown block, with a fence that nothing in the code can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", code))])
    return f"{fence}python\n{code.strip()}\n{fence}"


def code_in(reply: str) -> str:
    """Returns a reply's longest fenced block, even one that was cut off, or else the whole reply."""
    return max(_FENCED.findall(reply), key=len, default=reply).strip() + "\n"


def essence(code: str) -> str:
    """Returns what two programs have in common if they differ only in layout, comments and docstrings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = (s for s in body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant)))
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the child will say what is wrong with it
        return code


@dataclass
class Lineage:
    """The search or its control. The control's parents are always seeds, so nothing is selected."""

    name: str
    space: type[Space]
    settings: EvolveSettings
    seed: int
    programs: list[Program] = field(default_factory=list)
    samples: int = 0

    @property
    def children(self) -> list[Program]:
        """Lists the programs that the model wrote, without duplicates."""
        return [program for program in self.programs if program.generation]

    def begin(self, score: Score) -> None:
        """Scores the seeds."""
        self._add([Program(name, 0, code) for name, code in self.space.seeds.items()], score)
        if not fittest(self.programs, 1):
            first = self.programs[0]
            raise UserError(f"No seed of {self.space.name} runs, so there is no parent. {first.id}: {first.failure}")

    def breed(self, generation: int, author: Author, score: Score) -> None:
        """Asks for one generation's children, and scores those that are new."""
        settings, rng = self.settings, Random(derive_seed(self.seed, self.name, generation))
        seeds = self.programs[: len(self.space.seeds)]
        pool = fittest(self.programs, settings.population) if self.name == SEARCH else fittest(seeds, len(seeds))
        families = [rng.sample(pool, min(settings.parents, len(pool))) for _ in range(settings.children)]
        replies = author(f"{self.name}-{generation}", [prompt_for(self.space, parents) for parents in families])
        known, children = {essence(program.code) for program in self.programs}, []
        for number, (parents, code) in enumerate(zip(families, map(code_in, replies), strict=True), 1):
            if essence(code) not in known:
                known.add(essence(code))
                children.append(Program(f"{generation}.{number}", generation, code, sorted(p.id for p in parents)))
        self.samples += len(replies)
        self._add(children, score)

    def _add(self, programs: list[Program], score: Score) -> None:
        """Every program has the same trials, so that luck decides as little as it can."""
        trials = [derive_seed(self.seed, "trial", n) for n in range(self.settings.trials)]
        for program, outcome in zip(programs, score([Job(p.code, trials) for p in programs]), strict=True):
            program.fitness, program.failure = fmean(outcome.scores) if outcome.scores else None, outcome.failure
        self.programs += programs

    def lessons(self) -> list[tuple[str, str]]:
        """Returns the prompt and the code of each good child: one that has beaten the worse of its parents."""
        by_id, found = {program.id: program for program in self.programs}, []
        for child in fittest(self.children, len(self.children)):
            parents = [by_id[name] for name in child.parents]
            if fittest([*parents, child], len(parents) + 1)[-1] is not child:
                found.append((prompt_for(self.space, parents), child.code))
        return found

    def counts(self) -> Record:
        """Counts the samples, the duplicates among them, and the children that ran."""
        ran = len(fittest(self.children, self.samples))
        return {"samples": self.samples, "duplicates": self.samples - len(self.children), "ran": ran}


def finals(search: Lineage, control: Lineage, score: Score) -> list[Record]:
    """Scores the best seed and each lineage's best child on fresh seeds, and on the held-out task if there is one.

    The search's child is also compared with the other two, seed by seed.
    """
    pools = {"best seed": search.programs[: len(search.space.seeds)], "best child": search.children}
    pools["best of the control"] = control.children
    best = {title: program for title, pool in pools.items() for program in fittest(pool, 1)}
    fresh, rows = [derive_seed(search.seed, "fresh", n) for n in range(search.settings.fresh_trials)], []
    for held_out in (False, True)[: 1 + search.space.has_held_out]:
        task, scores = "held out" if held_out else "fresh seeds", {}
        outcomes = score([Job(program.code, fresh, held_out) for program in best.values()])
        for (title, program), outcome in zip(best.items(), outcomes, strict=True):
            scores[title] = outcome.scores
            rows.append(_row(task, title, outcome.scores) | {"id": program.id, "failure": outcome.failure})
        for title in (
            title for title in scores if title != "best child" and scores[title] and scores.get("best child")
        ):
            gains = [child - other for child, other in zip(scores["best child"], scores[title], strict=True)]
            rows.append(_row(task, f"best child less {title}", gains))
    return rows


def _row(task: str, title: str, values: Sequence[float]) -> Record:
    figure = asdict(estimate(values, range(len(values)), is_rate=False)) if values else {"mean": None}
    return {"task": task, "program": title, **figure}
