"""Start the processes that play and train together."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from torch.multiprocessing.spawn import ProcessExitedException, spawn

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware.devices import pick_device
from foresight.runtime import ranks, stopping


class ProcessFailed(UserError):
    """One of the processes has exited with an error, and has said why."""

    def __init__(self, rank: int, exit_code: int) -> None:
        super().__init__(f"Process {rank} failed with status {exit_code}, for the reason above.")
        self.exit_code = exit_code


def process_count(runtime: RuntimeSettings) -> int:
    """Counts the processes that are to work together."""
    if "RANK" in os.environ:
        if runtime.processes not in (None, ranks.launched()):
            raise UserError(f"--processes is {runtime.processes}, but the launcher started {ranks.launched()}.")
        return ranks.launched()
    gpus = torch.cuda.device_count() if runtime.device in ("auto", "cuda") else 0
    count = runtime.processes or gpus or 1
    if count > 1 and pick_device(runtime).type != "cpu" and count > gpus:
        raise UserError(f"{count} processes need a GPU each, and runtime.device={runtime.device} gives {gpus or 1}.")
    return count


def must_launch(runtime: RuntimeSettings) -> bool:
    """Tells whether this process has yet to start them."""
    return "RANK" not in os.environ and (process_count(runtime) > 1 or runtime.deepspeed is not None)


def launch(command: Callable[[], int], runtime: RuntimeSettings) -> None:
    """Runs the command in each process. If one fails the others are stopped, and so they are if this one dies."""
    count, on_cpu = process_count(runtime), pick_device(runtime).type == "cpu"
    with tempfile.TemporaryDirectory() as folder, stopping.deferred():
        processes = spawn(_run_rank, (command, count, on_cpu, Path(folder, "rendezvous").as_uri()), count, join=False)
        with _leaving_none(processes.pids()) as look_for_children:
            try:
                while not stopping.requested():
                    look_for_children()
                    if processes.join(timeout=0.2, grace_period=5):
                        return
            except ProcessExitedException as error:
                if error.signal_name:
                    killed = f"Process {error.error_index} was killed by {error.signal_name}."
                    raise UserError(f"{killed} The same command resumes.") from error
                raise ProcessFailed(error.error_index, error.exit_code) from error
            for process in processes.processes:
                process.terminate()  # upon which it saves
            for process in processes.processes:
                process.join()


@contextmanager
def _leaving_none(pids: list[int]) -> Iterator[Callable[[], None]]:
    """A process that is killed cannot shut down its vLLM, which would keep its GPU. So we note who started whom."""
    started = [psutil.Process(pid) for pid in pids]
    family = set(started)

    def look_for_children() -> None:
        for process in started:
            with suppress(psutil.NoSuchProcess):
                family.update(process.children(recursive=True))

    try:
        yield look_for_children
    finally:
        look_for_children()
        for process in family:
            with suppress(psutil.NoSuchProcess):  # which psutil also raises if another process now has that id
                process.kill()


def _run_rank(rank: int, command: Callable[[], int], count: int, on_cpu: bool, rendezvous: str) -> None:
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    os.environ.update({name: str(value) for name, value in place.items()}, MASTER_ADDR="127.0.0.1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.set_num_threads(int(os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // count)))))
    ranks.join(on_cpu, rendezvous)
    sys.exit(command())
