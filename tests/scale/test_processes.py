"""Two real processes against one."""

import functools
import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
import torch

from foresight.api import Experiment
from foresight.cli.main import main
from foresight.config.settings import RuntimeSettings
from foresight.hardware.launch import launch
from foresight.models.loading import Policy
from foresight.training.loop import MetricsLog
from tests.api import parts
from tests.api.helpers import manifest, steady
from tests.oracle import stock_model
from tests.runs import _QUICK, ROOT, as_flags, distance, metrics, quick_flags, run_sealed
from tests.scale.workers import run_all, steady_adam

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("processes")]

WAYS = {"ddp": [], "zero2": ["--deepspeed=zero2"], "zero3": ["--deepspeed=zero3"]}
_RATE = {"train.learning_rate": 1e-3, "runtime.pack_tokens": 600, "play.games": 4}  # and so several packs in a step
# One process has nothing to do in a step of one short game, and only the other has a reply to look ahead to.
_UNEVEN = {"taboo.max_turns": 1, "train.turns_per_step": 1, "play.games": 3, "play.scripted_share": 0}
_ONLINE = {"online.games": 5, "online.keep": "last", "online.steps": 2, "foresight.norms": "own-tokens"}
_DIES = "--set=runtime.save_seconds=0"  # on two processes, such a job is cut off and resumed
# A user's baseline, foresight term and both kinds of loss, all with a memory; shaping; and a callback that stops.
_PARTS = ROOT / "tests/api/parts.py"
_OWN = [f"--algo={_PARTS}:Mine", f"--set=reward.shaping=[{_PARTS}:doubled]", f"--callback={_PARTS}:stop_at_2", _DIES]
JOBS = {
    "own": ["train", *_OWN, "--iterations=2", "--set=train.turns_per_step=2"],
    "own-online": ["train", *_OWN, "--online", "--set=online.keep=last"],
    "sft": ["sft", *as_flags({"sft.kl": 0.1})],
    "fopo": [
        "train",
        *as_flags({"train.sft_mix": 0.3, "train.entropy": 0.01, "runtime.gradient_checkpointing": "true"}),
    ],
    "uneven": ["train", _DIES, *as_flags(_UNEVEN | {"train.baseline": "none", "runtime.pack_tokens": 4096})],
    "online": ["train", "--online", _DIES, *as_flags(_ONLINE)],
    "lagging": ["train", "--online", _DIES, *as_flags(_ONLINE | {"online.lag": 1})],
}
ONLY_WITHOUT_ZERO_3 = {
    "probes": ["train", "--set=foresight.norms=probes"],
    "lola": ["train", "--algo=lola", "--set=train.baseline=role"],
}
# ZeRO-3 shards all that ZeRO-2 does, so the two split the jobs that are alike.
JOBS_OF = {
    "ddp": [*JOBS, *ONLY_WITHOUT_ZERO_3],
    "zero2": ["own", "fopo", "uneven", "online", "lola"],
    "zero3": ["own", "own-online", "sft", "fopo", "uneven", "lagging"],
}
CASES = [(way, job) for way, jobs in JOBS_OF.items() for job in jobs]


@pytest.fixture(scope="module")
def trained(backbone, tmp_path_factory):
    """The run folder in which each job was done alone, and on two processes in each way."""
    out, policy = tmp_path_factory.mktemp("runs"), backbone("qwen3")

    def command(way, job):
        stage, *flags = (JOBS | ONLY_WITHOUT_ZERO_3)[job]
        start = [policy.base.location, "WordTaboo", f"--from={policy.checkpoint}", f"--name={way}-{job}"]
        return [stage, *start, *quick_flags(out), *as_flags(_RATE), *flags, *WAYS.get(way, [])]

    def from_nothing(way):
        return ["sft", "tiny", "RSA", *quick_flags(out / way)]

    with steady_adam():
        assert not any(main(command("alone", job)) for job in JOBS | ONLY_WITHOUT_ZERO_3)
        assert not main(from_nothing("alone"))
    commands = [*(command(*case) for case in CASES), from_nothing("ddp")]
    launch(functools.partial(run_all, commands), RuntimeSettings(processes=2))
    return out / "qwen3" / "wordtaboo"


@pytest.mark.parametrize(("way", "job"), CASES)
def test_two_processes_take_the_steps_of_one(trained, backbone, way, job):
    ours, alone = trained / f"{way}-{job}", trained / f"alone-{job}"
    assert distance(ours, alone) < 1e-5
    assert distance(ours, backbone("qwen3").checkpoint) > 5e-4
    for step, expected in zip(metrics(ours), metrics(alone), strict=True):
        assert step | {"tokens_per_second": 0} == pytest.approx(expected | {"tokens_per_second": 0}, rel=1e-4, abs=1e-5)
    assert job == "sft" or any(step["foresight_size"] > 0 for step in metrics(ours))


@pytest.mark.parametrize("way", WAYS)
def test_a_callback_stops_every_process(trained, way):
    for job in (job for job in JOBS_OF[way] if job.startswith("own")):
        assert [(step["step"], "games" in step) for step in metrics(trained / f"{way}-{job}")] == [(1, True), (2, True)]


def test_an_experiment_sends_classes_and_functions_to_its_processes(backbone, tmp_path):
    policy, settings = backbone("qwen3"), _QUICK | {"reward.shaping": [parts.doubled], "train.turns_per_step": 2}
    experiment = Experiment(policy.base.location, "WordTaboo", "smoke", tmp_path, settings)

    def train(processes, name):
        settings = {"runtime.processes": processes, "train.learning_rate": 0}
        return experiment.train(parts.Mine, False, name, None, policy.checkpoint, settings, [parts.stop_at_2])

    two, alone = train(2, "two"), train(1, "alone")
    assert manifest(two.path / "iteration-1")["runtime"]["runtime.processes"] == 2
    assert len(two.metrics) == 2
    for step, expected in zip(steady(two.metrics), steady(alone.metrics), strict=True):
        assert step == pytest.approx(expected, rel=1e-4, abs=1e-5)
    assert train(1, "two") == two  # the processes hashed the code as this one does


def test_two_processes_make_the_tiny_of_one(trained):
    assert distance(*(trained.parents[1] / way / "tiny/rsa/base" for way in ("alone", "ddp"))) < 1e-5


def test_an_adapter_that_was_sharded_reloads_in_plain_peft(trained, backbone):
    models = (stock_model(Policy(backbone("qwen3").base, trained / name)) for name in ("zero3-fopo", "alone-fopo"))
    torch.testing.assert_close(*(model(torch.arange(10, 30)[None]).logits for model in models), atol=1e-3, rtol=0)


def test_a_run_that_is_killed_under_zero_3_leaves_no_process_and_resumes_under_ddp(backbone, cli, quick):
    policy = backbone("llama3")
    command = ["train", policy.base.location, "WordTaboo", f"--from={policy.checkpoint}", *quick, *as_flags(_RATE)]
    command += as_flags({"runtime.save_seconds": 0, "train.epochs": 7, "train.turns_per_step": 99})
    with steady_adam():
        unbroken = cli(*command, "--name=unbroken").strip()
    folder = unbroken.replace("unbroken", "fopo")

    def done():
        try:
            return len(metrics(f"{folder}/iteration-1"))
        except (FileNotFoundError, json.JSONDecodeError):  # not yet there, or in mid-write
            return 0

    def start(flags):
        script = [sys.executable, ROOT / "tests/scale/workers.py", json.dumps([[*command, "--processes=2", *flags]])]
        return subprocess.Popen(script, stdout=subprocess.PIPE, text=True)

    with start(WAYS["zero3"]) as process:
        while process.poll() is None and done() < 2:
            time.sleep(0.01)
        children = psutil.Process(process.pid).children()
        max(children, key=lambda child: child.pid).kill()  # one of the two that train
        assert process.wait() == 2
        assert not psutil.wait_procs(children, timeout=60)[1]
    assert done() < len(metrics(unbroken))
    before = metrics(f"{folder}/iteration-1")[0]
    with start([]) as process:
        assert process.communicate()[0] == folder + "\n"
    assert metrics(f"{folder}/iteration-1")[0] == before  # with its speed, so it was not taken again
    assert distance(folder, unbroken) < 1e-5


def test_sft_that_one_process_began_resumes_on_two(backbone, cli, quick, monkeypatch):
    command = ["sft", backbone("llama3").base.location, "WordTaboo", *quick]
    write = MetricsLog.write
    with steady_adam(), monkeypatch.context() as patched:
        unbroken = cli(*command, "--name=unbroken").strip()
        patched.setattr(MetricsLog, "write", lambda *step: write(*step) or signal.raise_signal(signal.SIGTERM))
        assert main([str(word) for word in command]) == 128 + signal.SIGTERM
    folder = unbroken.replace("unbroken", "sft")
    (first,) = metrics(folder)
    run_sealed(ROOT / "tests/scale/workers.py", json.dumps([[*command, "--processes=2"]]))
    assert metrics(folder)[0] == first  # with its speed, so it was not taken again
    assert distance(folder, unbroken) < 1e-5


_COUNTING_THREADS = """
import atexit, psutil, sys
from torch import distributed
from foresight.runtime import ranks

def counted(**options):
    global before
    before = psutil.Process().num_threads()
    return new_group(**options)

new_group, distributed.new_group = distributed.new_group, counted
atexit.register(lambda: print(psutil.Process().num_threads() - before))  # which runs last
ranks.join(True, sys.argv[1])
print(psutil.Process().num_threads() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback interface")
def test_the_threads_that_swap_objects_end_before_python_does(tmp_path):
    """One that is still freeing the last tensors would abort a run that has succeeded."""
    launcher = {"RANK": "0", "WORLD_SIZE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    joined, at_exit = map(
        int, run_sealed("-c", _COUNTING_THREADS, (tmp_path / "r").as_uri(), **launcher).stdout.split()
    )
    assert at_exit < joined


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--offload", "add --deepspeed"),
        ("--deepspeed zero3 --algo lola", "forward-mode"),
        ("--deepspeed zero3 --set sft.lora_rank=0", "needs a LoRA adapter"),
        ("--deepspeed zero2 --online --league", "league.exploiter_share=0"),
        ("--deepspeed zero2 --set runtime.four_bit=true", "DeepSpeed cannot take"),
        ("--engine vllm --online --set sft.lora_rank=0", "only as adapters"),
        ("--engine vlm", "runtime.engine"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(refused, quick, tmp_path, flags, message):
    assert message in refused("train", "tiny", "RSA", *quick, *flags.split())
    assert not list(tmp_path.iterdir())
