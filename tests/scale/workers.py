"""What the tests run in other processes. One start serves several commands, since imports take longer than the work."""

import json
import os
import signal
import sys
from unittest import mock

import pytest
import torch

from foresight.cli.main import main
from foresight.training.loop import MetricsLog


def steady_adam():
    """Adam takes a full step on a gradient above 1e-8, so it would magnify the rounding of one that is nearly 0."""
    start = torch.optim.AdamW.__init__
    return mock.patch.object(torch.optim.AdamW, "__init__", lambda *a, **options: start(*a, **options | {"eps": 1e-4}))


class _Death(BaseException):
    pass


def _die_once_and_resume(command):
    """In its second step, after the first was saved."""
    write, steps = MetricsLog.write, []

    def mortal_write(log, step, metrics):
        steps.append(step)
        if steps == [1, 2]:
            raise _Death
        write(log, step, metrics)

    with mock.patch.object(MetricsLog, "write", mortal_write):
        with pytest.raises(_Death):
            main(command, launched=True)
        code = main(command, launched=True)
    assert steps[:3] == [1, 2, 2]
    return code


def run_all(commands):
    assert torch.distributed.get_world_size() == 2
    with steady_adam(), mock.patch.multiple("foresight.models.lora", SMALLEST_FOR_ONEDNN=0, ONEDNN_IS_FASTER=True):
        return max(_die_once_and_resume(c) if "--set=runtime.save_seconds=0" in c else main(c, True) for c in commands)


def _kill_a_worker_in_the_third_call():
    from foresight.rollout.engines.workers import Pool

    calls, results = [], Pool.results

    def results_after_a_death(pool, pending):
        calls.append(pending)
        if len(calls) == 2:
            pool.victim = pool.ray.get(pool.workers[0].__ray_call__.remote(lambda _: os.getpid()))
            found = results(pool, pending)
            os.kill(pool.victim, signal.SIGSTOP)  # so that it dies with the next call unanswered
            return found
        if len(calls) == 3:
            os.kill(pool.victim, signal.SIGKILL)
            print("killed a worker", flush=True)
        return results(pool, pending)

    Pool.results = results_after_a_death


if __name__ in ("__main__", "__mp_main__"):
    steady_adam().start()
if __name__ == "__main__":
    for command in json.loads(sys.argv[1]):
        if command == "kill":
            _kill_a_worker_in_the_third_call()
        elif code := main(command):
            sys.exit(code)
