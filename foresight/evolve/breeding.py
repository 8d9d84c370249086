"""From parents to a prompt, and from a model's reply to a program."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from foresight.evolve.space import Space

_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)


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
