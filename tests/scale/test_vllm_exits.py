"""vLLM beside two processes: however the run ends, nothing is left. Without vLLM, a stand-in takes its place."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.runs import ROOT, as_flags, metrics

pytestmark = pytest.mark.slow

STEPS = 10


class Running:
    def __init__(self, command, log):
        paths = [ROOT, *([] if importlib.util.find_spec("vllm") else [ROOT / "tests/scale/stand_in"])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        self.process, self.log = subprocess.Popen(command, env=environment, start_new_session=True), log
        self.family, self.deadline = set(), time.monotonic() + 600

    def steps(self):
        with suppress(FileNotFoundError, json.JSONDecodeError):  # not yet there, or in mid-write
            return metrics(self.log)
        return []

    def until(self, done):
        while self.process.poll() is None and not done():
            with suppress(psutil.NoSuchProcess):
                self.family.update(psutil.Process(self.process.pid).children(recursive=True))
            if time.monotonic() > self.deadline:
                os.killpg(self.process.pid, signal.SIGKILL)
                pytest.fail("the run did not end by itself")
            time.sleep(0.05)

    def trainers(self):
        return [child for child in psutil.Process(self.process.pid).children() if child.children()]

    def end(self):
        self.until(lambda: False)
        left = psutil.wait_procs(self.family, timeout=10)[1]
        assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
        return self.process.returncode


def test_a_run_exits_after_ctrl_c_a_crash_and_success_and_resumes_each_time(quick, tmp_path):
    from tests.backbones import make_backbone

    model = make_backbone("llama3", tmp_path, hidden_size=256)  # vLLM has no narrower heads
    settings = {"online.steps": STEPS, "online.validate_every": 0, "chat.context": 1024, "chat.reply_tokens": 4}
    command = [sys.executable, "-m", "foresight", "train", model.base.location, "WordTaboo", "--online", *quick]
    command += [f"--from={model.checkpoint}", "--engine=vllm", "--processes=2", *as_flags(settings)]
    folder = tmp_path / "runs/llama3/wordtaboo/fopo-online"

    run = Running(command, folder)
    run.until(run.steps)
    assert len(run.trainers()) == 2  # each with its engine
    os.killpg(run.process.pid, signal.SIGINT)  # as a terminal does
    assert run.end() == 130
    saved = run.steps()

    run = Running(command, folder)
    run.until(lambda: len(run.steps()) > len(saved))
    run.trainers()[-1].kill()
    assert run.end() == 2

    run = Running(command, folder)
    assert run.end() == 0
    assert run.steps()[: len(saved)] == saved  # with their speeds, so they were not taken again
    assert [step["step"] for step in run.steps()] == list(range(1, STEPS + 1))
    assert max(step["sampler_gap"] for step in run.steps()) < 1e-3
    assert any(step["foresight_size"] > 0 for step in run.steps())
