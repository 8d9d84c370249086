"""The process of one launched run. It waits for its turn, runs the command, and notes how that ended."""

import signal
import subprocess
import sys
import time
from pathlib import Path

from foresight.io import write_json
from foresight.web.launching.queue import BEGUN, ENDED, Job


def work(job: Job) -> None:
    """Run the job's command once all earlier jobs have ended. SIGTERM passes on to the command, which saves first."""
    while job.must_wait():
        time.sleep(0.5)
    print(f"$ {job.order['command']}")
    command = subprocess.Popen([sys.executable, "-m", "foresight", *job.order["arguments"]])
    signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    write_json(job.folder / BEGUN, {"time": time.time()})
    status = command.wait()
    # The kernel kills a command that runs out of memory, and it then has no last words of its own.
    if status == -signal.SIGKILL:
        print("error: The run was killed, perhaps for want of memory.")
    write_json(job.folder / ENDED, {"status": 128 + signal.SIGTERM if status == -signal.SIGTERM else status})


if __name__ == "__main__":
    work(Job(Path(sys.argv[1])))
