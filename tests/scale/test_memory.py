import json
import os
import shlex

import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks.workload import _LLAMA_3_8B
from foresight.config.loading import Choices
from foresight.config.settings import RuntimeSettings
from foresight.games.taboo.game import Taboo
from foresight.io import read_yaml
from foresight.io.files import shipped
from foresight.runtime import footprint
from tests.runs import metrics


def test_the_shape_of_llama_3_gives_its_known_sizes():
    with torch.device("meta"):
        shape = footprint.Shape.of(AutoModelForCausalLM.from_config(LlamaConfig(**_LLAMA_3_8B)))
    assert shape.parameters == 8_030_261_248
    assert 16 * shape.matrix_sides == 41_943_040  # a rank-16 adapter on all linear layers
    assert 2 * shape.cache_width == 128 * 1024  # bytes for a token, in bfloat16
    load, runtime = footprint.Load(shape, 16, 1), RuntimeSettings(precision="bfloat16")
    assert footprint.remedy(load, runtime, 80e9) == {}
    assert footprint.remedy(load, runtime, 16e9)["four_bit"]
    assert footprint.remedy(load, runtime, 4e9) is None


def test_a_run_that_cannot_fit_is_refused_with_settings_that_would(
    backbone, cli, refused, quick, monkeypatch, tmp_path
):
    command = ["sft", backbone("qwen3").base.location, "RSA", *quick]
    needs = json.loads(cli("doctor", *command[1:], "--json"))
    assert (needs["run"]["verdict"], needs["extras"]["ray"]) == ("It should fit.", True)
    monkeypatch.setattr(footprint, "capacity", lambda _: 6e6)
    message = refused(*command)
    assert "runtime.check_memory=false" in message
    assert not (tmp_path / "runs").exists()
    cli(*command, *shlex.split(message.split("It should fit with:")[1].splitlines()[0]))
    cli(*command, "--name=anyway", "--set=runtime.check_memory=false")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="processes cannot be bound to cores here")
def test_only_the_cores_that_a_job_was_given_count(cli):
    given = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(given)})
    try:
        assert json.loads(cli("doctor", "--json"))["hardware"]["cores"] == 1
    finally:
        os.sched_setaffinity(0, given)


def test_doctor_without_a_model(cli):
    assert all(word in cli("doctor") for word in ("cores", "deepspeed", "transformers"))


def test_fopo_on_four_bit_weights(backbone, cli, quick, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)  # which tempts it to repack weights
    flags = [*quick, "--online", "--set=runtime.four_bit=true", "--set=online.steps=2"]
    steps = metrics(cli("train", backbone("llama3").base.location, "WordTaboo", *flags))
    assert any(step["foresight_size"] > 0 for step in steps)
    assert max(step["sampler_gap"] for step in steps) < 1e-3


@pytest.mark.parametrize("preset", ["gpu", "paper"])
def test_the_presets_have_the_papers_sizes_for_every_backbone(preset):
    for model in read_yaml(shipped("configs/models.yaml")):
        for task, sizes in {"RSA": (15_000, 3000, 1000), "WordTaboo": (32_000, 9000, 1000)}.items():
            config, _ = Choices(task, model, preset).resolve("fopo")
            assert (config.data.dialogues, config.play.games, config.eval.games) == sizes


def test_taboo_has_thousands_of_words_at_that_size_and_no_lemma_in_two_splits():
    from random import Random

    settings = Choices("WordTaboo", preset="paper").resolve()[0].taboo
    train, test = ({i.key for i in Taboo.instances(settings, split, 18_000, Random(0))} for split in ("train", "test"))
    assert len(train) > 4000
    assert len(test) > 500
    assert not train & test
