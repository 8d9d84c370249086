"""Submits a study's jobs to Slurm through submitit, each to start once those that it needs have ended well."""

import re
import shutil
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import submitit

from foresight.errors import UserError
from foresight.io import Record, write_json
from foresight.runtime import log
from foresight.study.jobs import Job, failure_text, run_job
from foresight.workflow.grid import SLURM_JOBS, forget_failure, note_failure, queued_stages
from foresight.workflow.redo import locked

_USUAL = {"time": "04:00:00"}
_ON_A_GPU = {"gpus-per-node": "1", "cpus-per-task": "8", "mem": "96G"}
_OURS = ("dependency", "array", "output", "error", "signal", "nodes", "ntasks", "ntasks-per-node")
_SECONDS_TO_SAVE = 300
_MOST_REQUEUES = 50


def sbatch_options(written: Sequence[str], on_a_gpu: bool) -> Record:
    """Reads `--slurm`'s arguments, such as `partition=gpu`, over the defaults."""
    options: Record = {}
    for option in written:
        name, equals, value = option.partition("=")
        name = name.strip().lstrip("-").replace("_", "-")
        if not name or name in _OURS or not option.isprintable():
            raise UserError(f"--slurm takes sbatch's options, as in partition=gpu, but not {option!r}.")
        options[name] = value if equals else True
    # sbatch refuses two ways of asking for the same thing.
    asked = {name.partition("-")[0].replace("gres", "gpus") for name in options}
    usual = _USUAL | (_ON_A_GPU if on_a_gpu else {})
    return {name: value for name, value in usual.items() if name.partition("-")[0] not in asked} | options


def submit(jobs: Sequence[Job], study: Path, options: Record) -> None:
    """Submits those of the jobs' stages that Slurm does not have already."""
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, and this machine has none. Run the command on the login node.")
    with locked((study / SLURM_JOBS).parent):  # or two commands at once would both submit
        executor = submitit.SlurmExecutor((study / SLURM_JOBS).parent, max_num_timeout=_MOST_REQUEUES)
        queued, submitted = queued_stages(study), 0
        for job in jobs:
            if not (stages := [stage for stage in job.stages if stage not in queued]):
                continue
            earlier = sorted({queued[stage] for stage in (*job.needs, *job.stages) if stage in queued})
            after = {"dependency": ":".join(["afterok", *earlier]), "kill-on-invalid-dep": "yes"} if earlier else {}
            own = {"job-name": f"foresight-{study.name}", "comment": job.name, "requeue": True} | options | after
            executor.update_parameters(
                signal_delay_s=_notice(options.get("time", "")), additional_parameters=_as_keywords(own)
            )
            job = replace(job, stages=stages)
            forget_failure(job.folders)
            try:
                queued |= dict.fromkeys(stages, executor.submit(_SlurmJob(), job).job_id)
            except submitit.core.utils.FailedJobError as error:
                raise UserError(f"Slurm has refused the job {job.name}: {error}") from error
            write_json(study / SLURM_JOBS, queued)
            submitted += 1
    log.info("Submitted %d jobs, and %d were in the queue already.", submitted, len({*queued.values()}) - submitted)


def _notice(limit: str) -> int:
    """Returns how many seconds before its time limit a job is told to save. A short job must still get to work."""
    short = re.fullmatch(r"(?:0+:(\d+):\d+)|(?:(\d+)(?::\d+)?)", str(limit))  # under an hour, or in minutes
    return min(_SECONDS_TO_SAVE, 15 * int(short[1] or short[2]) or _SECONDS_TO_SAVE) if short else _SECONDS_TO_SAVE


def _as_keywords(options: Record) -> Record:
    """submitit's own values give way only to the same name in its spelling."""
    return {name.replace("-", "_"): value for name, value in options.items()}


class _SlurmJob:
    """Runs a job on a compute node. Shortly before the time limit it saves, and has submitit requeue it."""

    def __call__(self, job: Job) -> None:
        requeue, warned = signal.getsignal(signal.SIGUSR2), []

        def stop(number: int, _: object) -> None:
            warned.append(number)
            signal.raise_signal(signal.SIGTERM)  # upon which a loop ends its step and saves

        signal.signal(signal.SIGUSR2, stop)
        try:
            run_job(job)
        except KeyboardInterrupt:
            if warned and callable(requeue):
                requeue(signal.SIGUSR2, None)
            raise
        except Exception as error:
            note_failure(job.folders, failure_text(error))
            raise

    def checkpoint(self, job: Job) -> Any:
        """Tells submitit what to run after a requeue: the same, as its stages resume by themselves."""
        return submitit.helpers.DelayedSubmission(self, job)
