"""The routes behind `foresight view --launch`."""

import json
import subprocess
import sys
import threading
from typing import Annotated, Any

from fastapi import APIRouter

from foresight.errors import UserError
from foresight.io import Record, Section, parse
from foresight.web.guards import Refusal, json_body, query
from foresight.web.launching.jobs import JobRequest, check, with_own_files
from foresight.web.launching.permissions import Permissions
from foresight.web.launching.queue import FOLDER, Job, jobs_in, new_job, progress
from foresight.web.launching.scenarios import Scenarios


class _Named(Section):
    job: str


class _Launcher:
    """The routes that check, start and watch runs."""

    def __init__(self, permissions: Permissions) -> None:
        self.permissions, self.folder, self.lock = permissions, permissions.runs / FOLDER, threading.Lock()

    def check(self, order: Annotated[JobRequest, json_body(JobRequest)]) -> Record:
        """Return the order's command and settings, quickly enough to keep up with typing."""
        checked = check(order, self.permissions)
        return {"command": checked.command, "settings": checked.form()}

    def plan(self, order: Annotated[JobRequest, json_body(JobRequest)]) -> Record:
        """Return what a dry run and `doctor` say of the order."""
        checked = check(order, self.permissions)
        planned = _ask(*checked.arguments, "--dry-run")
        stages = [{key: stage[key] for key in ("stage", "state")} for stage in planned]
        hours = sum(stage.get("hours", 0) for stage in planned)
        return {"stages": stages, "memory": _ask("doctor", *checked.common)["run"], "hours": hours}

    def start(self, order: Annotated[JobRequest, json_body(JobRequest)]) -> Record:
        """Queue a new run."""
        checked = check(order, self.permissions)
        with self.lock:
            job = new_job(self.folder)
            job.start(with_own_files(checked, job.folder, self.permissions))
        return _about(job)

    def resume(self, named: Annotated[_Named, json_body(_Named)]) -> Record:
        """Queue a run again. Its order is checked anew, since this viewer may allow less than the last."""
        job = self._find(named)
        checked = check(parse(JobRequest, job.order["order"], str(job.folder)), self.permissions)
        with self.lock:
            job.start(checked)
        return _about(job)

    def stop(self, named: Annotated[_Named, json_body(_Named)]) -> Record:
        """Ask a run to save and stop, or take it out of the queue."""
        job = self._find(named)
        with self.lock:
            job.stop()
        return _about(job)

    def jobs(self) -> Record:
        """List the launched runs, from the newest."""
        return {"jobs": [_about(job) for job in reversed(jobs_in(self.folder))]}

    def job(self, named: Annotated[_Named, query(_Named)]) -> Record:
        """Return a run's log and progress."""
        job = self._find(named)
        about, log = _about(job), job.log()
        return about | {"log": log, "progress": progress(log)}

    def _find(self, named: _Named) -> Job:
        """A name is looked up, and never used as a path."""
        for job in jobs_in(self.folder):
            if job.folder.name == named.job:
                return job
        raise Refusal(404, f"There is no launched run {named.job!r}.")


def _about(job: Job) -> Record:
    stored = job.order
    return {"job": job.folder.name, "state": job.state} | {key: stored[key] for key in ("order", "command", "run")}


def _ask(*arguments: str) -> Any:
    """Run a command that only looks. It gets a process of its own, so that the viewer never holds PyTorch or a GPU."""
    command = [sys.executable, "-m", "foresight", *arguments, "--json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(done.stderr.rpartition("error: ")[2].strip()[-2000:])
    return json.loads(done.stdout)


def launch_routes(permissions: Permissions) -> APIRouter:
    """Return the routes by which the page launches runs and edits scenarios."""
    launcher, scenarios, routes = _Launcher(permissions), Scenarios(permissions), APIRouter(prefix="/api")
    routes.get("/launch")(permissions.offer)
    for look in (launcher.jobs, launcher.job):
        routes.get(f"/launch/{look.__name__}")(look)
    for act in (launcher.check, launcher.plan, launcher.start, launcher.resume, launcher.stop):
        routes.post(f"/launch/{act.__name__}")(act)
    routes.get("/scenarios")(scenarios.listing)
    routes.get("/scenarios/open")(scenarios.open)
    routes.post("/scenarios/trial")(scenarios.trial)
    routes.post("/scenarios/save")(scenarios.save)
    return routes
