"""Runs a study's jobs on Ray workers. A worker is sent the finished stages, and sends back those it made."""

import tempfile
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.records.manifest import MANIFEST, SETTINGS
from foresight.rollout.engines.cluster import RETRIES, Parcel, connect, pack_files, unpack_files, worker_shape
from foresight.study.jobs import Job, run_job


class RayWorkers:
    """The workers of a Ray cluster, which need share no disk with this machine."""

    def __init__(self, runtime: RuntimeSettings) -> None:
        self._ray, (self.count, resources) = connect(), worker_shape(runtime)
        self._task = self._ray.remote(max_retries=RETRIES, **resources)(_work_apart)

    def begin(self, job: Job) -> Future[Any]:
        cell = job.cell
        done = (s.folder for s in cell.plan({}).stages if s.state == "done" and s.folder not in job.folders)
        files = [file for folder in done for file in folder.rglob("[!.]*")]
        settings = [*(cell.out / cell.source.name).glob(f"*/{SETTINGS}"), *(one / SETTINGS for one in job.folders)]
        return self._task.remote(job, pack_files(cell.folder, [*files, *settings])).future()

    def finish(self, job: Job, ended: Future[Any]) -> None:
        try:
            unpack_files(ended.result(), job.cell.folder)
        except UserError as error:
            raise UserError(f"On a Ray worker: {error.cause}") from error  # type: ignore[attr-defined]
        except self._ray.exceptions.WorkerCrashedError as error:
            raise UserError(f"A Ray worker died {RETRIES + 1} times on one job: {error}") from error

    def close(self, stop: bool) -> None:
        """Ray ends a driver's tasks when the driver ends."""


def _work_apart(job: Job, given: Parcel) -> Parcel:
    with tempfile.TemporaryDirectory(prefix="foresight-study-") as scratch:
        folder = Path(scratch)
        unpack_files(given, folder)
        run_job(replace(job, cell=replace(job.cell, folder=folder)))
        made = [file for file in folder.rglob("[!.]*") if str(file.relative_to(folder)) not in given]
        return pack_files(folder, sorted(made, key=lambda file: file.name == MANIFEST))  # which vouch for the rest
