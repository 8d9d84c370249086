"""A model's files are used rightly when it is opened, or refused with the cause."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from foresight.api import load_episodes
from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.errors import UserError
from foresight.models.chat import View
from foresight.models.checks import check_checkpoint, skeleton
from foresight.models.loading import Policy, load_chat, load_model, save_checkpoint
from foresight.models.source import find_source
from tests.hub_server import Repository
from tests.runs import distance

OWN_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role | upper }} says\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>ASSISTANT says\n{% endif %}"
)
OWN_PROMPT = "<|im_start|>USER says\nHi.<|im_end|><|im_start|>ASSISTANT says\n"


@pytest.fixture
def model(backbone, tmp_path):
    return shutil.copytree(backbone("qwen3").base.location, tmp_path / "qwen3")


@pytest.fixture
def adapter(backbone, model, tmp_path):
    folder = shutil.copytree(backbone("qwen3").checkpoint, tmp_path / "adapter")
    change_json(folder / "adapter_config.json", base_model_name_or_path=str(model))
    return folder


def change_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def change_weights(folder, change):
    (file,) = folder.glob("*.safetensors")
    save_file(change({name: weight.clone() for name, weight in load_file(file).items()}), file, {"format": "pt"})


def without(part):
    return lambda weights: {name: weight for name, weight in weights.items() if part not in name}


def load(folder):
    return load_model(Policy(find_source(str(folder))), RuntimeSettings())


def prompt_of(folder):
    chat = load_chat(find_source(str(folder)), ChatSettings())
    return chat.decode(View(chat).show("Hi.", 0)[1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: {n.replace(".layers.", ".blocks."): w[n] for n in w}, r"lacks the weights model\.layers\.0.*blocks"),
        (lambda w: {f"_orig_mod.module.{n}": w[n] for n in w}, "lacks the weights lm_head"),
        (without("lm_head"), r"lacks the weights lm_head\.weight,"),
        (without("layers.1.mlp.up_proj"), r"lacks the weights model\.layers\.1\.mlp\.up_proj"),
        (lambda w: w | {"model.norm.weight": torch.ones(5)}, r"model\.norm\.weight is \[5\], not \[32\]"),
    ],
)
def test_weights_that_would_be_left_random_are_named(backbone, model, change, cause):
    change_weights(model, change)
    with pytest.raises(UserError, match=cause):
        skeleton(find_source(str(model)))
    with pytest.raises(UserError, match=cause):  # which is when a Hub model's are first seen
        load(model)
    base = backbone("qwen3").base
    with pytest.raises(UserError, match=r"lacks the weights|has no place"):
        check_checkpoint(model, base, skeleton(base))


def test_missing_weights_stop_a_command_before_any_work(model, refused, quick, tmp_path):
    change_weights(model, without("layers.1."))
    assert "lacks the weights model.layers.1." in refused("sft", model, "RSA", *quick)
    assert not (tmp_path / "runs").exists()


def test_weights_under_names_that_transformers_knows_are_taken(backbone, tmp_path):
    model = shutil.copytree(backbone("gpt2").base.location, tmp_path / "gpt2")
    change_weights(model, lambda w: {name.removeprefix("transformer."): w[name] for name in w})
    assert skeleton(find_source(str(model))).num_parameters() == load(model).num_parameters()


def test_unused_layers_are_refused_and_an_unused_head_is_not(model):
    change_weights(model, lambda weights: weights | {"v_head.weight": torch.ones(3)})
    load(model)
    change_json(model / "config.json", num_hidden_layers=1, layer_types=["full_attention"])
    with pytest.raises(UserError, match=r"has the weights model\.layers\.1\."):
        load(model)


def test_an_adapter_that_lacks_matrices_is_refused(adapter):
    change_weights(adapter, without("layers.1.mlp.up_proj.lora_B"))
    with pytest.raises(UserError, match=r"lacks the weights \S+layers\.1\.mlp\.up_proj\.lora_B"):
        load(adapter)


def test_a_whole_checkpoint_trains_as_model_and_an_older_one_as_a_checkpoint(model, cli, refused, quick, tmp_path):
    whole = ["RSA", *quick, "--set=sft.lora_rank=0"]
    folder = shutil.copytree(cli("sft", model, *whole).strip(), tmp_path / "whole")
    assert prompt_of(folder) == prompt_of(model)
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in folder.glob("*config.json"))
    as_model = cli("sft", folder, *whole)
    assert distance(as_model, folder) > 0

    for file in [*folder.glob("tokenizer*"), folder / "chat_template.jinja", folder / "manifest.json"]:
        file.unlink()
    assert "has no tokenizer. If it is a checkpoint" in refused("sft", folder, *whole)
    assert distance(cli("sft", model, *whole, "--from", folder, "--name=more"), as_model) == 0


@pytest.mark.parametrize("untrained", ["zero", "mean", "twin"])
def test_an_end_token_that_was_never_trained_gets_no_adapter(model, cli, refused, quick, untrained):
    end = AutoTokenizer.from_pretrained(model).convert_tokens_to_ids("<|im_end|>")

    def change(weights):
        head = weights["lm_head.weight"]
        head[end] = {"zero": 0, "mean": head[end + 1 :].mean(0), "twin": head[-1]}[untrained]
        return weights

    change_weights(model, change)
    assert "<|im_end|>, which ends a reply, looks untrained" in refused("sft", model, "IPD", *quick)
    if untrained == "twin":
        cli("sft", model, "IPD", *quick, "--set=runtime.check_end_token=false")


def test_tokens_beyond_the_embeddings_are_refused_if_a_chat_can_hold_them(model):
    tokenizer, expected = AutoTokenizer.from_pretrained(model), prompt_of(model)
    tokenizer.add_tokens([f"<|spare{n}|>" for n in range(20)], special_tokens=True)
    tokenizer.save_pretrained(model)
    assert prompt_of(model) == expected
    (model / "chat_template.jinja").write_text(OWN_TEMPLATE.replace("<|im_end|>", "<|spare19|>"))
    with pytest.raises(UserError, match=r"beyond them, such as '<\|spare19\|>'"):
        prompt_of(model)
    tokenizer.add_tokens(["teakettle"])
    tokenizer.save_pretrained(model)
    with pytest.raises(UserError, match="beyond them, such as 'teakettle'"):
        prompt_of(model)


def test_a_template_that_raises_stops_a_command(model, refused, quick):
    (model / "chat_template.jinja").write_text("{{ raise_exception('Give a system message.') }}")
    message = refused("sft", model, "RSA", *quick)
    assert "The chat template of qwen3 cannot be used" in message
    assert "Give a system message" in message


def test_a_template_in_the_processors_file_is_used(model):
    (model / "chat_template.jinja").unlink()
    (model / "chat_template.json").write_text(json.dumps({"chat_template": OWN_TEMPLATE}))
    assert prompt_of(model) == OWN_PROMPT


@pytest.mark.parametrize("with_tokenizer", [False, True])
def test_an_adapters_own_template_is_used_and_passed_on(model, adapter, tmp_path, with_tokenizer):
    base = find_source(str(model))
    if with_tokenizer:
        AutoTokenizer.from_pretrained(model).save_pretrained(adapter)
        check_checkpoint(adapter, base, skeleton(base))
    (adapter / "chat_template.jinja").write_text(OWN_TEMPLATE)
    assert prompt_of(adapter) == OWN_PROMPT

    source, trained = find_source(str(adapter)), tmp_path / "trained"
    save_checkpoint(load(adapter), source, trained, tmp_path / "work")
    check_checkpoint(trained, source, skeleton(source))
    for folder in (adapter, trained):
        with pytest.raises(UserError, match="has another chat template than qwen3"):
            check_checkpoint(folder, base, skeleton(base))


def files_of(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_hub_adapters_own_template_is_used(adapter, hub):
    files = files_of(adapter) | {"chat_template.jinja": OWN_TEMPLATE.encode()}
    hub.repositories["ada/own"] = Repository("model", False, files)
    assert prompt_of("ada/own") == OWN_PROMPT


def test_a_run_keeps_the_revision_of_its_hub_model(model, hub, cli, quick, tmp_path):
    repository = hub.repositories["ada/moving"] = Repository("model", False, files_of(model))
    first = repository.commit
    sft = Path(cli("sft", "ada/moving", "IPD", *quick).strip())
    assert json.loads((sft / "adapter_config.json").read_text())["revision"] == first
    repository.earlier[first], repository.commit = repository.files, "d" * 40
    repository.files = repository.files | {"chat_template.jinja": OWN_TEMPLATE.encode()}

    def prompts(*flags):
        games = Path(cli("episodes", "ada/moving", "IPD", *quick, *flags).strip()) / "episodes.jsonl"
        turns = (turn for episode in load_episodes(games) for turn in episode.turns if turn.tokens)
        return load_chat(find_source(str(model)), ChatSettings()).decode(next(turns).tokens.prompt)

    shutil.rmtree(tmp_path / "cache")  # as on another machine
    assert "USER says" not in prompts()
    assert "USER says" in prompts(f"--out={tmp_path / 'new'}")


@pytest.fixture
def head_adapter(model, tmp_path):
    config = LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["q_proj", "lm_head"], init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(model), config).save_pretrained(tmp_path / "head")
    return tmp_path / "head"


def test_sft_goes_on_from_an_adapter_on_the_output_layer(model, head_adapter, cli, quick):
    trained = Path(cli("sft", head_adapter, "RSA", *quick).strip())
    before, after = (load_file(folder / "adapter_model.safetensors") for folder in (head_adapter, trained))
    name = "base_model.model.lm_head.lora_B.weight"
    assert not torch.equal(before[name], after[name])
    opened = load_model(Policy(find_source(str(model)), trained), RuntimeSettings())
    assert torch.equal(opened.get_output_embeddings().lora_B["default"].weight, after[name])
