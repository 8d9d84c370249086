"""Whole runs on real cards. They skip without one."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from tests.runs import as_flags, distance, metrics

_VISIBLE = os.environ["GPUS_FOR_TESTS"]
_CARDS = subprocess.getoutput("nvidia-smi -L").count("UUID: GPU") if shutil.which("nvidia-smi") else 0
GPUS = _CARDS if _VISIBLE == "all" else min(_CARDS, len(_VISIBLE.replace(",", " ").split()))

pytestmark = [pytest.mark.skipif(not GPUS, reason="there is no GPU"), pytest.mark.xdist_group("gpu")]


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"{module} is not installed")


@pytest.fixture
def train(tmp_path, quick):
    from tests.backbones import make_backbone

    policy = make_backbone("llama3", tmp_path, hidden_size=256, initializer_range=0.02)
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": _VISIBLE}
    if _VISIBLE == "all":
        del environment["CUDA_VISIBLE_DEVICES"]

    def run(name, *flags):
        command = [sys.executable, "-m", "foresight", "train", policy.base.location, "WordTaboo", f"--name={name}"]
        command += [*quick, "--set=runtime.device=cuda", "--engine=transformers", "--processes=1", *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-6000:]
        assert any(step["foresight_size"] > 0 for step in metrics(done.stdout))
        return done.stdout

    return run


def test_a_gpu_takes_the_steps_of_a_cpu(train):
    gpu = train("gpu", "--set=runtime.precision=float32")
    assert distance(gpu, train("cpu", "--set=runtime.device=cpu")) < 1e-4


@pytest.mark.parametrize(
    "flags",
    [
        ["--set=runtime.gradient_checkpointing=true"],
        pytest.param(["--set=runtime.four_bit=true"], marks=needs("bitsandbytes")),
        pytest.param(
            ["--engine=vllm", *as_flags({"runtime.vllm_memory": 0.2, "chat.context": 1024})], marks=needs("vllm")
        ),
        pytest.param(["--deepspeed=zero3", "--offload"], marks=needs("deepspeed")),
    ],
    ids=["checkpointing", "four-bit", "vllm-asleep", "offload"],
)
def test_online_fopo_in_bfloat16(train, flags):
    assert max(step["sampler_gap"] for step in metrics(train("online", "--online", *flags))) < 0.1


@pytest.mark.skipif(GPUS < 2, reason="there is one GPU")
@pytest.mark.parametrize(
    "flags", [[], *(pytest.param([f"--deepspeed=zero{n}"], marks=needs("deepspeed")) for n in "23")]
)
def test_two_gpus_take_the_steps_of_one(train, flags):
    exact = "--set=runtime.precision=float32"
    assert distance(train("one", exact), train("two", exact, "--processes=2", *flags)) < 1e-5
