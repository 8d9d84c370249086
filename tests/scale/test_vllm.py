"""Against real vLLM. They skip where it is absent; docs/scaling.md says how to run them on a CPU."""

import importlib.util
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tests.runs import as_flags, lines, metrics

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed")

# Steps this large change the log-probs by far more than the limit, so a stale adapter or cache would show.
_SETTINGS = {
    "online.steps": 4, "online.games": 8, "play.plays": 2, "play.temperature": 0.7, "train.learning_rate": 0.01,
    "chat.context": 1024, "runtime.precision": "float32", "league.snapshot_every": 1, "online.keep": "last",
    "online.record_every": 1,
}  # fmt: skip


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tests.backbones import make_backbone

    return make_backbone("llama3", tmp_path_factory.mktemp("backbone"), hidden_size=256)  # vLLM has no narrower heads


@pytest.fixture(scope="module")
def server(model):
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", model.base.location]
    command += f"--host 127.0.0.1 --port {port} --enable-lora --max-loras 4 --logprobs-mode processed_logprobs".split()
    command += ["--dtype=float32", "--enforce-eager", "--max-model-len=1024", f"--kv-cache-memory-bytes={2**28}"]
    command += ["--no-enable-chunked-prefill"]  # the CPU build dies if it splits the prompt of a seeded request
    variables = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            while not _listens(port):
                assert process.poll() is None
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["in process", "server"])
def engine(request):
    return f"--engine={request.getfixturevalue('server') if request.param == 'server' else 'vllm'}"


def test_online_fopo_in_a_league_keeps_the_sampler_in_step(cli, quick, model, engine, record_property):
    arguments = [model.base.location, "WordTaboo", *quick, engine, *as_flags(_SETTINGS)]
    folder = cli("train", *arguments, f"--from={model.checkpoint}", "--online", "--league").strip()
    steps = metrics(folder)
    record_property("sampler_gap", [step["sampler_gap"] for step in steps])
    assert len(steps) == 4
    assert max(step["sampler_gap"] for step in steps) < 1e-3
    assert all(step["kl"] > 0.01 for step in steps[1:])
    players = {
        seat["player"]
        for n in (2, 3, 4)
        for game in lines(f"{folder}/games/step-00000{n}.jsonl")
        for seat in game["seats"]
    }
    assert any(player.startswith("snapshot") for player in players)


def test_episodes_of_legal_moves_and_evaluation(cli, quick, model, engine):
    arguments = [model.base.location, "IPD", *quick, engine, *as_flags(_SETTINGS | {"chat.legal_only": "true"})]
    arguments += ["--set=chat.reply_tokens=16"]
    assert metrics(cli("train", *arguments))[0]["sampler_gap"] < 1e-3
    assert "vs always-defect" in cli("eval", *arguments, "--checkpoint=base", "--checkpoint=fopo")


def test_a_server_with_another_model_is_refused(refused, quick, backbone, server):
    assert "and not " in refused("episodes", backbone("qwen3").base.location, "RSA", *quick, f"--engine={server}")
