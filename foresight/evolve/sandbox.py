"""Runs a candidate's code in a sandbox, with limits. docs/evolve.md says how far that protects."""

import functools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from foresight.config.settings import EvolveSettings
from foresight.errors import UserError
from foresight.runtime import require

_LONGEST_ANSWER = 2**22  # bytes
_LARGEST_FILE = 2**26
_REMEDY = "Get it with `apt install bubblewrap` or `conda install -c conda-forge bubblewrap`. It needs user namespaces."
_PYTHON, _CHILD = os.path.realpath(sys.executable), Path(__file__).with_name("child.py")


class CandidateFailure(Exception):
    """The candidate crashed, hung, or answered what it should not. It then has no fitness."""


class Call(NamedTuple):
    """A call names a function of the candidate, or a method as `object.method`.

    With `keep_as`, the result stays in the candidate's process under that name, and None comes back.
    """

    name: str
    arguments: Sequence[Any] = ()  # JSON's values, and NumPy arrays
    keep_as: str | None = None


class Candidate:
    """A running candidate. All that it returns is JSON, and is to be checked before it is believed."""

    def __init__(self, connection: socket.socket) -> None:
        self._stream = connection.makefile("rwb")
        self.timed_out = False

    def call(self, name: str, *arguments: Any) -> Any:
        """Calls one of the candidate's functions, and returns its result."""
        return self.calls([Call(name, arguments)])[0]

    def calls(self, calls: Iterable[Call]) -> list[Any]:
        """Makes several calls in one exchange, which is faster, and returns their results."""
        asked = list(calls)
        self.send(asked)
        try:
            answer = json.loads(self._stream.readline(_LONGEST_ANSWER))
        except (OSError, ValueError, RecursionError) as error:
            cause = "It ran out of time." if self.timed_out else "It ended without an answer."
            raise CandidateFailure(cause) from error
        results = answer.get("results") if isinstance(answer, dict) else None
        if not isinstance(results, list) or len(results) != len(asked):
            said = answer.get("error") if isinstance(answer, dict) else None
            raise CandidateFailure(said[:300] if isinstance(said, str) else "Its answer is malformed.")
        return results

    def send(self, message: object) -> None:
        """Writes one line. If the candidate has gone, the next read says so, or finds its last words."""
        with suppress(OSError):
            self._stream.write(json.dumps(message, default=lambda array: {"array": array.tolist()}).encode() + b"\n")
            self._stream.flush()

    def close(self) -> None:
        """Hangs up on the candidate."""
        with suppress(OSError):
            self._stream.close()


@functools.cache
def isolation() -> list[str]:
    """Returns the command that shows a program Python and its libraries, and no other file, process or network."""
    libraries = Path(require("numpy", "evolve").__path__[0]).parent
    shown = ["/usr", "/bin", "/lib", "/lib64", Path(sys.base_prefix, "lib"), libraries, _PYTHON, _CHILD]
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    command += [word for path in shown for word in ("--ro-bind-try", str(path), str(path))]
    command += ["--dev", "/dev", "--setenv", "PYTHONPATH", str(libraries), "--setenv", "PYTHONHOME", sys.base_prefix]
    status, said = subprocess.getstatusoutput(shlex.join([*command, _PYTHON, "-c", "pass"]))
    if status:
        raise UserError(f"Evolved programs run only in a bubblewrap sandbox, which did not start: {said}\n{_REMEDY}")
    return command


@contextmanager
def running(code: str, seed: int, settings: EvolveSettings) -> Iterator[Candidate]:
    """Starts a candidate in a scratch folder, without this process's environment, and ends it after the block."""
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryDirectory(prefix="foresight-candidate-", ignore_cleanup_errors=True) as scratch:
        with theirs:
            process = subprocess.Popen(
                [*isolation(), "--bind", scratch, scratch, "--chdir", scratch, _PYTHON, "-sP", str(_CHILD)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"HOME": scratch, "TMPDIR": scratch, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
                start_new_session=True,
            )
        candidate = Candidate(ours)

        def time_out() -> None:
            candidate.timed_out = True
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)

        watchdog = threading.Timer(settings.seconds, time_out)
        watchdog.start()
        try:
            limits = {"RLIMIT_DATA": settings.memory_mb * 2**20, "RLIMIT_FSIZE": _LARGEST_FILE, "RLIMIT_CORE": 0}
            limits["RLIMIT_CPU"] = int(settings.seconds) + 2  # which ends it even if the harness is killed
            candidate.send({"code": code, "seed": seed % 2**32, "limits": limits})
            yield candidate
        finally:
            watchdog.cancel()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            candidate.close()
