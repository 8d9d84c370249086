"""What only matters on a GPU, as far as a CPU can show it."""

import gc
import os
import pickle
import subprocess
import tomllib
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from packaging.requirements import Requirement

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware import devices
from foresight.hardware.driver import _nvidia_report
from foresight.models import loading
from foresight.models.scoring import Scorer
from foresight.rollout.engines import choose, vllm_hosts
from foresight.rollout.engines.base import LocalEngine
from foresight.rollout.engines.vllm import VllmEngine
from foresight.workflow import runner
from tests.chat_server import chat_server
from tests.oracle import awkward_spans
from tests.runs import ROOT

A_CARD = "GPU 0: NVIDIA H100 (UUID: GPU-1234)"


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts an nvidia-smi on the path, which says this."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    _nvidia_report.cache_clear()
    yield lambda said: program(tmp_path / "bin/nvidia-smi", f"echo '{said}'")
    _nvidia_report.cache_clear()


def test_a_gpu_that_pytorch_cannot_use_is_an_error_that_says_why(driver, refused, cli, monkeypatch, tmp_path):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    driver(A_CARD)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    command = ["sft", "tiny", "RSA", f"--out={tmp_path}", "--dry-run"]
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "built without CUDA" in refused(*command)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "init", too_old)
    assert "too old" in refused(*command)
    assert "too old" in cli("doctor")
    cli(*command, "--set=runtime.device=cpu")


def test_the_scripts_install_for_a_gpu_and_stay_so_on_a_login_node(driver, tmp_path):
    for name in ("scripts/environment.sh", "pyproject.toml", "constraints.txt", "constraints-gpu.txt"):
        program(tmp_path / name, (ROOT / name).read_text())
    program(tmp_path / ".venv/bin/pip", "")
    program(tmp_path / ".venv/bin/python", 'echo "$@"')

    def install(**variables):
        command = ["bash", "-c", "source scripts/environment.sh && install ray"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True).stderr

    driver("No devices were found")
    assert "constraints.txt --editable .[ray]" in install()
    driver(A_CARD)
    assert "constraints-gpu.txt --editable .[vllm,deepspeed,ray]" in install()
    driver("No devices were found")
    assert install() == ""
    assert "constraints.txt" in install(FORESIGHT_INSTALL="cpu")
    assert "constraints-gpu.txt" in install(FORESIGHT_INSTALL="gpu")


@pytest.mark.parametrize("pins", ["constraints.txt", "constraints-gpu.txt"])
def test_the_pins_lie_in_the_declared_ranges(pins):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [
        *project["dependencies"],
        *(line for extra in project["optional-dependencies"].values() for line in extra),
    ]
    pinned = dict(line.split("==") for line in (ROOT / pins).read_text().splitlines() if not line.startswith("#"))
    assert ("vllm" in pinned) == ("gpu" in pins)
    assert not [r for r in map(Requirement, declared) if r.name in pinned and pinned[r.name] not in r.specifier]


def test_loading_onto_a_gpu_makes_it_current_and_keeps_cudnn_out_of_attention(backbone, monkeypatch):
    policy, chosen, load = backbone("llama3"), [], loading.load_with_report
    monkeypatch.setattr(loading, "pick_device", lambda _: torch.device("cuda", 1))
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(loading, "load_with_report", lambda *a, **k: load(*a, **k | {"device_map": {"": "cpu"}}))
    monkeypatch.setattr("peft.utils.save_and_load.infer_device", lambda: "cuda")  # where PEFT would read the adapter
    torch.backends.cuda.enable_cudnn_sdp(True)
    loading.load_model(policy, RuntimeSettings())
    assert chosen == [torch.device("cuda", 1)]
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_no_stages_model_is_alive_when_the_next_begins(backbone, cli, quick, monkeypatch):
    weights, alive, make = [], {}, runner._make
    load = loading.load_with_report

    def noting(*arguments, **options):
        model, report = load(*arguments, **options)
        weights.append(weakref.ref(next(model.parameters())))
        return model, report

    def counting(stage, *folders):
        alive[stage.name] = sum(weight() is not None for weight in weights)
        make(stage, *folders)

    monkeypatch.setattr(loading, "load_with_report", noting)
    monkeypatch.setattr(runner, "_make", counting)
    gc.disable()  # or it might run in time by chance
    try:
        cli("eval", backbone("llama3").base.location, "WordTaboo", *quick, "--checkpoint=fopo")
    finally:
        gc.enable()
    assert len(weights) >= 4
    assert alive == dict.fromkeys(["data", "sft", "episodes", "trainset", "update", "train", "eval"], 0)


def test_log_probs_are_sent_to_other_processes_without_their_pack(backbone):
    scorer = Scorer(loading.load_model(backbone("llama3"), RuntimeSettings()), 1.0, 4096)
    for logprobs in scorer.logprobs(awkward_spans()):
        assert len(pickle.dumps(logprobs)) <= len(pickle.dumps(logprobs.clone())) + 8  # an address has a few digits


def test_a_second_base_model_does_not_take_turns_with_the_first_in_vllm(backbone, monkeypatch):
    monkeypatch.setattr(vllm_hosts, "_HOSTS", {})
    monkeypatch.setattr(vllm_hosts.InProcess, "_wake", lambda _: None)
    runtime = RuntimeSettings(engine="vllm")
    first, second, first_again = (choose.open_engine(backbone(f), runtime, 512) for f in ("llama3", "qwen3", "llama3"))
    assert list(map(type, (first, second, first_again))) == [VllmEngine, LocalEngine, VllmEngine]
    del first, first_again
    assert type(choose.open_engine(backbone("qwen3"), runtime, 512)) is VllmEngine


def test_vllm_takes_most_of_the_card_until_another_model_is_loaded(backbone, monkeypatch):
    shares = []

    def start(_, **options):
        shares.append(options["gpu_memory_utilization"])
        return Mock()

    monkeypatch.setattr(vllm_hosts, "require", lambda *_: SimpleNamespace(LLM=start))
    monkeypatch.setattr(loading, "_LOADED", weakref.WeakValueDictionary())
    policy = backbone("llama3")
    host = vllm_hosts.InProcess(policy.base.location, None, RuntimeSettings(engine="vllm"), 512)
    host._device = torch.device("cuda", 0)

    def play():
        host._wake()
        host.rest()

    play()
    loading.load_model(policy, RuntimeSettings())  # a trainer, whose stage ends before the next games
    play()
    assert shares == [0.85]
    trainer = loading.load_model(policy, RuntimeSettings())
    play()
    del trainer
    play()
    assert shares == [0.85, 0.5]


def test_a_vllm_that_cannot_start_gives_way_to_our_sampler_unless_it_was_asked_for(backbone, monkeypatch, caplog):
    def no_compiler(_):
        starts.append(1)
        raise RuntimeError("Failed to find C compiler")

    starts = []
    monkeypatch.setattr(vllm_hosts, "_HOSTS", {})
    monkeypatch.setattr(vllm_hosts.InProcess, "_start", no_compiler)
    monkeypatch.setattr(choose, "uses_vllm", lambda _: True)
    engines = [choose.open_engine(backbone("llama3"), RuntimeSettings(), 512) for _ in range(2)]
    assert (list(map(type, engines)), starts) == ([LocalEngine] * 2, [1])
    assert "C compiler" in caplog.text
    with pytest.raises(UserError, match=r"C compiler.*--engine transformers"):
        choose.open_engine(backbone("llama3"), RuntimeSettings(engine="vllm"), 512)


def test_vllm_is_given_the_folder_of_a_downloaded_model_without_a_network(monkeypatch, tmp_path):
    repository, commit, given = tmp_path / "models--ada--big", "c" * 40, []
    for name in ("config.json", "model.safetensors"):
        program(repository / "snapshots" / commit / name, "")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    library = SimpleNamespace(LLM=lambda model, **_: given.append(model))
    monkeypatch.setattr(vllm_hosts, "require", lambda *_: library)
    vllm_hosts.InProcess("ada/big", commit, RuntimeSettings(engine="vllm"), 512)._start()
    assert given == [str(repository / "snapshots" / commit)]


def test_doctor_names_a_missing_compiler_where_vllm_is_installed(cli, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "tests/scale/stand_in")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "a C compiler" in cli("doctor")
    program(tmp_path / "clang", "")
    assert "a C compiler" not in cli("doctor")


def test_vllm_is_not_given_float32_on_a_gpu(backbone, refused, quick, monkeypatch):
    monkeypatch.setattr("foresight.hardware.devices.pick_device", lambda _: torch.device("cuda", 0))
    monkeypatch.syspath_prepend(ROOT / "tests/scale/stand_in")
    assert [devices.uses_vllm(RuntimeSettings(precision=name)) for name in ("bfloat16", "float32")] == [True, False]
    flags = ["--engine=vllm", "--set=runtime.precision=float32"]
    assert "only in 16 bits" in refused("episodes", backbone("llama3").base.location, "RSA", *quick, *flags)


def test_the_gpu_preset_leaves_an_endpoint_room_to_reason(cli, tmp_path):
    limits = []
    with chat_server(lambda request, _: limits.append(request["max_completion_tokens"]) or "It is round.") as url:
        sizes = ["--set=data.dialogues=1", "--set=data.train=4", "--set=taboo.frequent_words=null"]
        cli("data", "WordTaboo", "--preset=gpu", f"--out={tmp_path}", f"--set=data.teacher=openai:m@{url}", *sizes)
    assert set(limits) == {4096}
