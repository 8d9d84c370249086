import json
import os
import shlex
import shutil

import pytest
from transformers import AutoConfig

from benchmarks.memory import compare, skeleton
from benchmarks.workload import BACKBONES
from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.games.taboo.game import Taboo
from foresight.hardware import footprint, machine
from foresight.hardware.machine import GB, Machine
from foresight.io import read_yaml
from foresight.io.files import shipped
from foresight.models.attention import takes_layouts
from foresight.models.loading import load_model, prepare_for_training
from foresight.models.scoring import Scorer, Span
from foresight.planning.resources import load_of, stage_works
from foresight.resolve.choices import Choices
from tests.oracle import relative_error, take_gradient
from tests.runs import metrics

LLAMA = "Meta-Llama-3-8B-Instruct"


def planned(gpus, model=LLAMA, task="WordTaboo", preset="gpu", assignments=()):
    config, games = Choices(task, model, preset, assignments=assignments).resolve()
    works = set(stage_works(games).values())
    return load_of(skeleton(model), config, games, Machine.described(gpus, config.runtime), works), config.runtime


def test_the_shape_of_llama_3_gives_its_known_sizes():
    shape = footprint.Shape.of(skeleton(LLAMA))
    assert shape.parameters == 8_030_261_248
    assert 16 * shape.matrix_sides == 41_943_040  # a rank-16 adapter on all linear layers
    assert 2 * shape.cache_width == 128 * 1024  # bytes for a token, in bfloat16
    assert footprint.remedy(*planned("1x80")) == {}
    assert footprint.remedy(*planned("1x16"))["four_bit"]
    assert not footprint.remedy(*planned("1x40")).get("four_bit")
    assert footprint.remedy(*planned("1x4")) is None


@pytest.mark.parametrize("preset", ["gpu", "paper"])
@pytest.mark.parametrize("task", ["WordTaboo", "RSA", "GAMABench"])
def test_the_presets_fit_80_gb_with_either_sampler(preset, task):
    for model in BACKBONES:
        load, runtime = planned("1x80", model, task, preset)
        for engine in ("vllm", "transformers"):
            chosen = runtime.model_copy(update={"engine": engine})
            assert max(load.estimate(chosen).values()) < 72 * GB, (model, engine)  # the rest is CUDA's own
            assert not load.vllm_shortfall(chosen)


def test_the_estimate_is_near_the_bytes_counted_in_a_replay(backbone):
    rows = compare(LLAMA, "WordTaboo", ["runtime.parallel_games=16"], backbone("llama3").base.location)
    assert [row["ratio"] for row in rows] == pytest.approx([1, 1], abs=0.2)


@pytest.mark.slow
def test_a_pack_of_long_rows_is_recomputed_so_that_it_fits_the_card(backbone):
    _, training = compare(LLAMA, "GAMABench", ["runtime.parallel_games=5"], backbone("llama3").base.location)
    assert training["counted_gb"] < 64


def test_the_presets_recompute_activations_only_where_they_would_not_fit():
    def recomputes(gpus, model):
        load, runtime = planned(gpus, model)
        return load.recomputes(runtime)

    assert [recomputes("1x80", model) for model in (LLAMA, "Qwen3-8B", "Qwen3-14B")] == [False, False, True]
    assert recomputes("1x40", LLAMA)


def test_auto_recomputes_a_long_pack_and_not_a_short_one(backbone, monkeypatch):
    def scorer_with(choice):
        runtime = RuntimeSettings(gradient_checkpointing=choice)
        return Scorer(prepare_for_training(load_model(backbone("llama3"), runtime), runtime), 1.0, 999)

    def passes(scorer, length):
        calls = []
        with scorer.model.get_decoder().layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1)):
            spans = [Span(list(range(20, 20 + length)), 3, length)]
            scorer.score(spans, next(scorer.packs(spans))).logprobs.sum().backward()
        return len(calls), take_gradient(scorer.model)

    monkeypatch.setattr(machine, "capacity", lambda _: 1.2e6)  # which holds the activations of about 40 tokens
    auto, never = scorer_with("auto"), scorer_with(False)
    for length, expected in ((10, 1), (100, 2), (10, 1)):
        count, gradient = passes(auto, length)
        assert count == expected
        assert relative_error(gradient, passes(never, length)[1]) < 1e-6


def test_a_share_for_vllm_that_cannot_hold_the_model_is_refused():
    with pytest.raises(UserError, match=r"gives vLLM 8 GB.*--set runtime\.vllm_memory=0\.4"):
        footprint.check_fit(*planned("1x80", assignments=["runtime.vllm_memory=0.1"]))


def test_doctor_plans_for_described_gpus_from_the_models_config_alone(backbone, cli, refused, tmp_path):
    folder = tmp_path / "no-weights"
    shutil.copytree(backbone("llama3").base.location, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    AutoConfig.for_model(**BACKBONES[LLAMA]).save_pretrained(folder)
    assert "It should fit." in cli("doctor", folder, "WordTaboo", "--gpus", "4x80")
    assert "four_bit=true" in cli("doctor", folder, "WordTaboo", "--gpus", "1 x 16GB")
    for slip in ("4", "0x80", "4xH100"):
        assert "as in 4x80" in refused("doctor", folder, "WordTaboo", "--gpus", slip)


def test_a_run_that_cannot_fit_is_refused_with_settings_that_would(
    backbone, cli, refused, quick, monkeypatch, tmp_path
):
    command = ["sft", backbone("qwen3").base.location, "RSA", *quick]
    needs = json.loads(cli("doctor", *command[1:], "--json"))
    assert (needs["run"]["verdict"], needs["extras"]["ray"]) == ("It should fit.", True)
    monkeypatch.setattr(machine, "capacity", lambda _: 6e6)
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
    assert takes_layouts(load_model(backbone("llama3"), RuntimeSettings(four_bit=True)))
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
            games = config.play.games
            if preset == "gpu":  # as many for each level, in several iterations
                games *= config.iterations / (len(config.play.levels) or 1)
            assert (games, config.eval.games) == sizes[1:]
            assert config.data.dialogues == sizes[0] or (preset, task) == ("gpu", "WordTaboo")  # which has few words


def test_taboo_has_thousands_of_words_at_that_size_and_no_lemma_in_two_splits():
    from random import Random

    settings = Choices("WordTaboo", preset="paper").resolve()[0].taboo
    train, test = ({i.key for i in Taboo.instances(settings, split, 18_000, Random(0))} for split in ("train", "test"))
    assert len(train) > 4000
    assert len(test) > 500
    assert not train & test
