import json
import re
import shlex
from pathlib import Path

import datasets
import pytest
import torch
from huggingface_hub import ModelCard
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

from foresight.episode import Episode
from foresight.io import read_models
from foresight.models.scoring import Span
from tests.hub_server import Repository
from tests.oracle import stock_logprobs
from tests.runs import distance


@pytest.fixture
def arguments(backbone, quick, monkeypatch):
    base = Path(backbone("qwen3").base.location)
    monkeypatch.chdir(base.parent)  # where the name that an adapter records is found
    return [base, "WordTaboo", *quick, "--set=train.learning_rate=0.01"]


def test_a_stage_is_uploaded_at_its_end_after_failures_and_works_as_model(hub, cli, arguments, tmp_path):
    hub.failures = [503, 0]
    folder, url = cli("train", *arguments, "--push").split()
    repository = hub.repositories["ada/word_fopo_qwen3"]
    assert (url, repository.private, hub.failures) == (f"{hub.url}/ada/word_fopo_qwen3", True, [])
    assert repository.files["adapter_model.safetensors"] == Path(folder, "adapter_model.safetensors").read_bytes()
    assert not any(str(tmp_path.parent).encode() in content for content in repository.files.values())

    def against_the_script(*flags):
        results = json.loads(cli("eval", *flags, "--json"))
        games = tmp_path / "runs" / Path(flags[0]).name / "wordtaboo/eval" / results[0]["checkpoint"] / "episodes.jsonl"
        return [game.turns for game in read_models(Episode, games) if "scripted" in {s.player for s in game.seats}]

    pushed = against_the_script("ada/word_fopo_qwen3", *arguments[1:])
    assert pushed == against_the_script(*arguments, "--checkpoint=fopo") != []


def test_a_failed_upload_is_repeated_alone(hub, cli, refused, arguments):
    hub.failures = [403]
    assert "`foresight push` repeats the upload alone" in refused("sft", *arguments, "--push")
    assert not hub.repositories["ada/word_sft_qwen3"].files
    cli("push", *arguments)
    assert "README.md" in hub.repositories["ada/word_sft_qwen3"].files
    hub.repositories["lab/open"] = Repository("model", private=False)
    assert "exists and is public" in refused("push", *arguments, "--repo=lab/open")
    assert not hub.repositories["lab/open"].files
    cli("push", *arguments, "--repo=lab/open", "--public")
    assert hub.repositories["lab/open"].files


def test_the_login_is_checked_before_any_work(hub, refused, arguments, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "hf auth login" in refused("train", *arguments, "--push")
    assert "--repo" in refused("train", *arguments, "--push", "--repo=a/b/c")
    assert not (tmp_path / "runs").exists()


def test_datasets(hub, cli, arguments, tmp_path):
    cli("data", *arguments[1:], "--push")
    cli("episodes", *arguments, "--push")
    assert {name: its.kind for name, its in hub.repositories.items()} == dict.fromkeys(
        ["ada/word_data", "ada/word_episodes_qwen3"], "dataset"
    )
    folder = cli("push", *arguments, "--checkpoint=data", "--dry-run").strip()
    assert len(datasets.load_dataset(folder, "sft", cache_dir=tmp_path / "datasets")["train"]) == 12


def test_an_export_loads_in_plain_peft_and_transformers_with_the_log_probs_that_we_sampled(cli, arguments, tmp_path):
    cli("train", *arguments)
    cli("eval", *arguments, "--checkpoint=fopo")
    game = next(read_models(Episode, tmp_path / "runs/qwen3/wordtaboo/eval/fopo/episodes.jsonl"))
    sampled = game.turns_of(next(seat.role for seat in game.seats if seat.learner))[0].tokens
    span = Span(sampled.prompt + sampled.reply, len(sampled.prompt), len(sampled.prompt + sampled.reply))
    for loader, flags in [(AutoPeftModelForCausalLM, []), (AutoModelForCausalLM, ["--merged"])]:
        folder = cli("push", *arguments, "--dry-run", *flags).strip()
        with torch.no_grad():
            found = stock_logprobs(loader.from_pretrained(folder).eval(), span)
        assert found.tolist() == pytest.approx(sampled.logprobs, abs=1e-4)
        assert AutoTokenizer.from_pretrained(folder).chat_template
        assert "attacker vs sft" in ModelCard.load(Path(folder, "README.md")).text


@pytest.mark.parametrize(
    "flags", [["--iterations=2"], ["--online", "--league", "--algo=align", "--set=online.keep=last"]]
)
@pytest.mark.slow
def test_the_cards_command_makes_the_same_weights(cli, arguments, tmp_path, flags):
    # Games of gibberish may all be ties, and then only the entropy bonus moves the weights.
    original = cli("train", *arguments, *flags, "--set=train.entropy=0.1")
    folder = Path(cli("push", *arguments, "--dry-run").strip())
    command = re.search(r"```bash\nforesight (.+)\n", (folder / "README.md").read_text())[1]
    again = cli(
        *shlex.split(command.replace("settings.yaml", str(folder / "settings.yaml"))), f"--out={tmp_path / 'b'}"
    )
    assert distance(original, again) < 1e-5
    assert distance(original, Path(again.strip()).with_name("sft")) > 1e-3
