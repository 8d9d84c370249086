"""What each of two processes does and holds. On GPUs, a fault here wastes cards or fills them."""

import functools
import gc
import json
import weakref
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

from foresight.cli.main import main
from foresight.config.settings import RuntimeSettings
from foresight.hardware.launch import launch
from foresight.models import loading
from foresight.models.sampling import Sampler
from foresight.rollout.engines import workers
from foresight.training.optim.zero import ZeroOptimizer
from foresight.workflow import runner
from tests.runs import as_flags, quick_flags

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("each process")]


def watch(command):
    """Runs a command, and returns for each stage the replies drawn, the models left over and the numbers saved."""
    replies, alive, saved, stages, weights = Counter(), Counter(), Counter(), [], []
    make, load, sample, state_dict = runner._make, loading.load_with_report, Sampler.sample, ZeroOptimizer.state_dict

    def making(stage, *folders):
        stages.append(stage.name)
        alive[stage.name] += sum(weight() is not None for weight in weights)
        make(stage, *folders)

    def loaded(*arguments, **options):
        model, report = load(*arguments, **options)
        weights.append(weakref.ref(next(model.parameters())))
        return model, report

    def sampling(sampler, requests):
        replies[stages[-1]] += len(requests)
        return sample(sampler, requests)

    def saving(optimizer):
        state = state_dict(optimizer)
        tensors = [*state["weights"].values(), *(t for moments in state["adam"].values() for t in moments.values())]
        saved[stages[-1]] += sum(tensor.numel() for tensor in tensors if tensor.dim())
        return state

    with (
        mock.patch.object(runner, "_make", making),
        mock.patch.object(loading, "load_with_report", loaded),
        mock.patch.object(Sampler, "sample", sampling),
        mock.patch.object(ZeroOptimizer, "state_dict", saving),
    ):
        assert main(command, launched=True) == 0
    return {"replies": replies, "alive": alive, "saved": saved, "loaded": len(weights)}


def watch_all(commands, out):
    gc.disable()  # or it might free a model in time by chance
    found = {}
    for job, command in commands.items():
        with mock.patch.object(RuntimeSettings, "samples_elsewhere", job == "server"):  # our sampler stands in for it
            found[job] = watch(command)
    (out / f"{torch.distributed.get_rank()}.json").write_text(json.dumps(found))
    return 0


@pytest.fixture(scope="module")
def out(backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")

    def command(stage, job, *flags):
        return [stage, backbone("llama3").base.location, "WordTaboo", *quick_flags(folder / job), *flags]

    whole = {"sft.lora_rank": 0, "runtime.save_seconds": 0}
    commands = {
        "zero2": command("eval", "zero2", "--checkpoint=fopo", "--deepspeed=zero2", "--set=runtime.precision=bfloat16"),
        "zero3": command("sft", "zero3", "--deepspeed=zero3", *as_flags(whole)),
        "server": command("train", "server", "--online"),
    }
    launch(functools.partial(watch_all, commands, folder), RuntimeSettings(processes=2))
    return folder


def seen(out, job):
    return [json.loads((out / f"{rank}.json").read_text())[job] for rank in (0, 1)]


@pytest.mark.parametrize("stage", ["episodes", "eval"])
def test_both_processes_play_a_share(out, stage):
    replies = [process["replies"][stage] for process in seen(out, "zero2")]
    assert min(replies) > 0.3 * sum(replies)


def test_only_the_first_process_asks_a_server(out):
    first, second = (sum(process["replies"].values()) for process in seen(out, "server"))
    assert second == 0 < first


def test_deepspeed_keeps_no_model_into_the_next_stage(out):
    for process in seen(out, "zero2"):
        assert process["loaded"] >= 4
        assert not any(process["alive"].values())


def test_under_zero_3_only_the_first_process_holds_what_is_saved(out):
    first, second = (process["saved"]["sft"] for process in seen(out, "zero3"))
    assert second == 0 < first


@pytest.mark.parametrize("stage", ["sft", "fopo"])
def test_in_bfloat16_the_saved_adapter_is_the_unrounded_master(out, stage):
    adapter = load_file(out / "zero2/llama3/wordtaboo" / stage / "adapter_model.safetensors")
    weights = torch.cat([weight.flatten() for weight in adapter.values()])
    assert (weights != weights.bfloat16().float()).float().mean() > 0.9


def test_rays_workers_give_up_their_models_before_one_is_loaded_for_training(backbone, cli, quick, monkeypatch):
    worker = workers.RolloutWorker()
    worker._engines[0] = (engine := mock.Mock(), None)
    held, engine = weakref.ref(engine), None
    actor = SimpleNamespace(clear=SimpleNamespace(remote=worker.clear))
    monkeypatch.setattr(workers, "_POOLS", [SimpleNamespace(workers=[actor], results=list)])
    load, alive = loading.load_with_report, []
    monkeypatch.setattr(loading, "load_with_report", lambda *a, **o: alive.append(held() is not None) or load(*a, **o))
    cli("sft", backbone("llama3").base.location, "RSA", *quick)
    assert alive == [False]
