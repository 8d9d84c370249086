"""Cuts what is left of a study into jobs, so that whatever its cells share is made once, and runs one job."""

import contextlib
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from foresight.config.schema import Config
from foresight.errors import UserError
from foresight.runtime import log, stopping
from foresight.study.cells import Cell, CellPlan
from foresight.workflow.placement import check
from foresight.workflow.runner import execute
from foresight.workflow.stage import Stage, in_order


@dataclass(frozen=True)
class Job:
    """The unfinished stages that one set of cells needs. Each stage is known by its folder within the study's."""

    cell: Cell  # one of those cells, from which a worker plans the stages again
    stages: Sequence[str]  # in order
    needs: frozenset[str]  # the unfinished stages of other jobs that come before them

    @property
    def folders(self) -> list[Path]:
        """The stages' folders."""
        return [self.cell.folder / stage for stage in self.stages]

    @property
    def name(self) -> str:
        """A name for messages and for its log."""
        return self.stages[-1].replace("/eval/", "/").replace("/", "_")

    @property
    def log(self) -> Path:
        """The file that its progress goes to."""
        return self.cell.folder / "logs" / f"{self.name}.log"


@dataclass(frozen=True)
class Pending:
    """A stage that has yet to run, with the cells that need it."""

    stage: Stage
    plans: list[CellPlan]


def pending_stages(plans: Sequence[CellPlan]) -> dict[str, Pending]:
    """Returns the stages that have yet to run, in order, and refuses any whose folder holds something else."""
    pending: dict[str, Pending] = {}
    for plan in plans:
        for stage in check(plan.stages):
            pending.setdefault(plan.relative(stage), Pending(stage, [])).plans.append(plan)
    return pending


def jobs_of(pending: dict[str, Pending]) -> list[Job]:
    """Groups the stages by the cells that need them. A job comes after all that it needs, as those serve more cells."""
    groups: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, one in pending.items():
        groups[tuple(map(id, one.plans))].append(name)
    jobs = []
    for _, names in sorted(groups.items(), key=lambda group: -len(group[0])):
        plan = pending[names[0]].plans[0]
        earlier = {plan.relative(stage) for stage in in_order(pending[name].stage for name in names)}
        jobs.append(Job(plan.cell, names, frozenset(earlier & pending.keys() - {*names})))
    return jobs


def run_job(job: Job) -> None:
    """Makes a job's stages in this process, or resumes them."""
    import torch

    if stopping.requested():  # this job was already waiting in the worker's queue
        raise KeyboardInterrupt
    torch.set_num_threads(1)  # however many jobs there are, so that the results do not depend on --jobs
    with _logging_to(job.log), stopping.catching_signals():
        plan = job.cell.plan({})
        stages = [stage for stage in plan.stages if plan.relative(stage) in job.stages]
        if len(stages) < len(job.stages):
            raise UserError("The study's settings or files have changed since this job was planned.")
        for _, part in itertools.groupby(stages, lambda stage: _config(stage).seed):  # a shared SFT has its own seed
            goals = list(part)
            execute(in_order(goals), _config(goals[0]))


def _config(stage: Stage) -> Config:
    return vars(stage)["config"]


def failure_text(error: BaseException) -> str:
    """Says in a line why a job has failed."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file, contextlib.redirect_stderr(file):
        handler = logging.StreamHandler(file)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield
        except Exception:
            log.exception("The job has failed.")
            raise
        finally:
            log.removeHandler(handler)
