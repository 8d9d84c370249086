"""Runs a study's jobs side by side, each once those that it needs are done. One that fails stops only its own cells."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol

from foresight.errors import UserError
from foresight.runtime import exit_with_parent, log, printable, progress_bar
from foresight.study.jobs import Job, failure_text, run_job
from foresight.workflow.grid import note_failure


class Workers(Protocol):
    """Some processes, here or on other machines."""

    count: int

    def begin(self, job: Job) -> Future[Any]:
        """Hands a job to a worker."""

    def finish(self, job: Job, ended: Future[Any]) -> None:
        """Takes in what the job has made, or raises what it has raised."""

    def close(self, stop: bool) -> None:
        """Lets the workers go. With `stop`, those at work first save and stop."""


class LocalWorkers:
    """Processes on this machine."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self.count, multiprocessing.get_context("spawn"), exit_with_parent)

    def begin(self, job: Job) -> Future[Any]:
        try:
            return self._pool.submit(run_job, job)
        except BrokenProcessPool:  # a worker has died, and taken the pool with it
            self._pool = self._new_pool()
            return self._pool.submit(run_job, job)

    def finish(self, job: Job, ended: Future[Any]) -> None:
        try:
            ended.result()
        except BrokenProcessPool as error:
            raise UserError("A worker died, perhaps for lack of memory. Resume with fewer --jobs.") from error

    def close(self, stop: bool) -> None:
        for worker in multiprocessing.active_children() if stop else ():
            worker.terminate()  # upon which it saves
        self._pool.shutdown()


def run_jobs(jobs: Sequence[Job], workers: Workers) -> None:
    """Returns once every job has ended, or has been left out because one that it needs has failed."""
    waiting, running, made, stop = list(jobs), dict[Future[Any], Job](), set[str](), True
    try:
        with progress_bar("study", len(jobs), "job") as bar:
            while True:
                for job in [job for job in waiting if job.needs <= made][: workers.count - len(running)]:
                    waiting.remove(job)
                    running[workers.begin(job)] = job
                if not running:
                    break
                for ended in wait(running, return_when=FIRST_COMPLETED).done:
                    job = running.pop(ended)
                    made |= {*job.stages} if _succeeded(job, ended, workers) else set()
                    bar.update()
        stop = False
    finally:
        workers.close(stop)


def _succeeded(job: Job, ended: Future[Any], workers: Workers) -> bool:
    try:
        workers.finish(job, ended)
    except Exception as error:  # noqa: BLE001 (it is recorded, and the command ends with it)
        note_failure(job.folders, failure_text(error))
        log.warning("The job %s has failed, and the others go on: %s", job.name, printable(failure_text(error)))
        return False
    return True
