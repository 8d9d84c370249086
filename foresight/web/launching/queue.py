"""Runs that were launched from the page. They take turns, and outlive the page and the viewer.

Each is a folder with its order and its log. Its own process (see `worker.py`) holds the folder's lock for as long as
it waits or runs, so no viewer has to remember anything.
"""

import fcntl
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from foresight.io import Record, read_json, write_json
from foresight.records.manifest import LOCK
from foresight.runtime import PROGRESS_SECONDS
from foresight.web.guards import Refusal
from foresight.web.launching.jobs import Checked
from foresight.web.runs import is_plain
from foresight.workflow.redo import is_locked

FOLDER = ".launches"
_ORDER, _PROCESS, _LOG = "order.json", "process.json", "log.txt"
BEGUN, ENDED = "begun.json", "ended.json"
_LOG_TAIL = 40_000  # bytes
_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class Job:
    """One launched command."""

    folder: Path

    def read(self, name: str) -> Record:
        """Return one of the job's files, or nothing if it has not been written."""
        return read_json(self.folder / name) if is_plain(self.folder / name) else {}

    @property
    def order(self) -> Record:
        """The form's `order`, the `command` and its `arguments`, and the `run` that it writes to."""
        return self.read(_ORDER)

    @property
    def alive(self) -> bool:
        """A job is alive while its process waits or runs."""
        return is_plain(self.folder / LOCK) and is_locked(self.folder)

    @property
    def state(self) -> str:
        """The state is `queued`, `running`, `done`, `stopped` or `failed`."""
        if self.alive:
            return "running" if self.read(BEGUN) else "queued"
        status = self.read(ENDED).get("status")
        return "done" if status == 0 else "stopped" if status is None or status > 128 else "failed"

    def must_wait(self) -> bool:
        """Tell whether a job that joined the queue before this one is still alive."""
        ticket = self.order["ticket"]
        return any(other.alive and other.order["ticket"] < ticket for other in jobs_in(self.folder.parent))

    def log(self) -> list[str]:
        """Return the log's last lines, each as a terminal would have left it."""
        if not is_plain(self.folder / _LOG):
            return []
        with (self.folder / _LOG).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
            text = _ESCAPE_CODE.sub("", file.read().decode(errors="replace"))
        return [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip("\n").split("\n")]

    def start(self, checked: Checked) -> None:
        """Put the job at the end of the queue, in a process of its own."""
        files = [self.folder / name for name in (LOCK, _LOG)]
        if any(file.resolve() != file for file in (*files, *self.folder.glob(".*.partial"))):
            raise Refusal(403, f"{self.folder} has a link that may lead out of the page's folders.")
        with files[0].open("w") as lock, files[1].open("a") as log:
            if self.alive:
                raise Refusal(409, "That run is under way already.")
            facts = {"command": checked.command, "arguments": checked.arguments, "run": checked.run}
            write_json(self.folder / _ORDER, {"order": checked.order.model_dump(), "ticket": time.time_ns(), **facts})
            for name in (BEGUN, ENDED, _PROCESS):
                (self.folder / name).unlink(missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_EX)  # which passes to the process, so that the job is alive from now on
            process = subprocess.Popen(
                [sys.executable, "-m", "foresight.web.launching.worker", self.folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,  # so that Ctrl-C in the viewer's terminal does not reach it
                env=os.environ | {PROGRESS_SECONDS: "1", "PYTHONUNBUFFERED": "1"},
            )
            write_json(self.folder / _PROCESS, {"id": process.pid, "host": socket.gethostname()})
        threading.Thread(target=process.wait, daemon=True).start()

    def stop(self) -> None:
        """Ask the job's process to save and end. The lock shows that the process id is still the job's."""
        process = self.read(_PROCESS)
        if not self.alive or not process:
            raise Refusal(409, "That run is not under way.")
        if process["host"] != socket.gethostname():
            raise Refusal(409, f"That run is on {process['host']}. Stop it there.")
        os.kill(process["id"], signal.SIGTERM)


def jobs_in(folder: Path) -> list[Job]:
    """List the jobs in a queue's folder, from the oldest."""
    return [Job(path.parent) for path in sorted(folder.glob(f"*/{_ORDER}")) if is_plain(path)]


def new_job(folder: Path) -> Job:
    """Make the folder of the next job."""
    if folder.resolve() != folder:
        raise Refusal(403, f"{folder} is a link, which may lead out of the page's folders.")
    numbers = [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]
    own = folder / f"{max(numbers, default=0) + 1:05d}"
    own.mkdir(parents=True)
    return Job(own)


def progress(log: list[str]) -> Record:
    """Read off the log which stage a job is at, and how far that stage's bar has come."""
    found: Record = {}
    for line in log:
        if stage := re.match(r"\[(\d+)/(\d+)\] ([^:]+):", line):
            found = {"stage": stage[3], "number": int(stage[1]), "stages": int(stage[2])}
        elif bar := re.match(r"[^:|]+: +\d+%\|[^|]*\| (\d+)/(\d+) ", line):
            found |= {"done": int(bar[1]), "total": int(bar[2])}
    return found
