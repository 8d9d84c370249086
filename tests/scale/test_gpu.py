"""Whole runs on real cards. They skip without one."""

import functools
import importlib.util
import json
import math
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
def on_gpu(tmp_path, quick):
    """Runs a command on a tiny random model of a family, and returns its standard output."""
    from tests.backbones import make_backbone

    model = functools.cache(lambda family: make_backbone(family, tmp_path, hidden_size=256, initializer_range=0.02))
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": _VISIBLE}
    if _VISIBLE == "all":
        del environment["CUDA_VISIBLE_DEVICES"]

    def run(name, *flags, family="llama3", task="WordTaboo"):
        command = [sys.executable, "-m", "foresight", name, model(family).base.location, task]
        command += [*quick, "--set=runtime.device=cuda", "--engine=transformers", "--processes=1", *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-6000:]
        return done.stdout

    return run


@pytest.fixture
def train(on_gpu):
    def run(name, *flags, **what):
        folder = on_gpu("train", f"--name={name}", *flags, **what)
        assert any(step["foresight_size"] > 0 for step in metrics(folder))
        return folder

    return run


def test_a_gpu_takes_the_steps_of_a_cpu(train):
    gpu = train("gpu", "--set=runtime.precision=float32")
    assert distance(gpu, train("cpu", "--set=runtime.device=cpu")) < 1e-4


@pytest.mark.parametrize(
    "flags",
    [
        ["--set=runtime.gradient_checkpointing=true", "--set=foresight.norms=own-tokens"],
        pytest.param(["--set=runtime.four_bit=true"], marks=needs("bitsandbytes")),
        pytest.param(
            ["--engine=vllm", *as_flags({"runtime.vllm_memory": 0.2, "chat.context": 1024})], marks=needs("vllm")
        ),
        pytest.param(["--deepspeed=zero2"], marks=needs("deepspeed")),
        pytest.param(["--deepspeed=zero3", "--offload"], marks=needs("deepspeed")),
        ["--set=sft.lora_rank=0", "--set=sft.muon_rate=0.01", "--set=train.muon_rate=0.001"],
        ["--set=foresight.norms=probes", "--set=online.lag=1", "--set=sft.kl=0.1"],
        ["--league", *as_flags({"league.snapshot_every": 1, "league.exploiter_every": 1, "league.exploiter_steps": 1})],
    ],
    ids=["checkpointing", "four-bit", "vllm-asleep", "zero2", "offload", "all-weights", "probes", "league"],
)
def test_online_fopo_in_bfloat16(train, flags):
    assert max(step["sampler_gap"] for step in metrics(train("online", "--online", *flags))) < 0.1


@pytest.mark.parametrize("family", ["qwen3", "gemma2", "mistral", "bloom"])
def test_each_family_samples_what_it_trains_on(train, family):
    assert max(step["sampler_gap"] for step in metrics(train("online", "--online", family=family))) < 0.1


@pytest.mark.parametrize(
    "flags",
    [
        ["--algo=lola"],
        ["--algo=archer"],
        ["--algo=magnet", "--set=train.entropy=0.1", "--set=train.sft_mix=0.1"],
        ["--algo=belief", *as_flags({"train.listening": 0.3, "train.hold": 0.1, "play.frozen_share": 0.5})],
    ],
    ids=["lola", "archer", "magnet", "belief"],
)
def test_the_other_algorithms_take_steps(on_gpu, flags):
    norms = [step["grad_norm"] for step in metrics(on_gpu("train", "--online", *flags))]
    assert all(map(math.isfinite, norms)) and any(norms)


@pytest.mark.parametrize("task", ["RSA", "IPD", "GAMABench"])
def test_a_checkpoint_is_trained_and_evaluated(on_gpu, task):
    on_gpu("train", "--set=play.games=4", task=task)
    assert "fopo" in json.dumps(json.loads(on_gpu("eval", "--json", "--set=play.games=4", task=task)))


@pytest.mark.skipif(GPUS < 2, reason="there is one GPU")
@pytest.mark.parametrize(
    "flags", [[], *(pytest.param([f"--deepspeed=zero{n}"], marks=needs("deepspeed")) for n in "23")]
)
def test_two_gpus_take_the_steps_of_one(train, flags):
    exact = "--set=runtime.precision=float32"
    assert distance(train("one", exact), train("two", exact, "--processes=2", *flags)) < 1e-5
