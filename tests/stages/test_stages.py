import json
import re
import subprocess
import sys
from pathlib import Path

import datasets
import pytest
import torch

from foresight.config.schema import flatten
from foresight.episode import Episode
from foresight.io import read_models
from foresight.models.loading import Policy
from foresight.resolve.schema import describe_settings, schema_for
from foresight.training.data.trainset import SeatRow
from scripts.settings_manual import markdown
from tests.backbones import BACKBONES
from tests.oracle import stock_logprobs, stock_model
from tests.runs import distance, lines

SCRIPTS = Path(__file__).parents[2] / "scripts"


def differ(one, other):
    return distance(one, other) > 1e-5


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("family", [*BACKBONES, "gpt2", "bloom"])
@pytest.mark.slow
def test_each_backbone_goes_through_every_stage_on_both_games(backbone, cli, quick, tmp_path, family):
    results = json.loads(cli("demo", backbone(family).base.location, "rsa+wordtaboo", *quick, "--json"))
    assert {r["checkpoint"] for r in results} >= {"base", "sft", "ppo", "fopo", "rational", "scripted"}
    assert {r["matchup"] for r in results} == {
        "self-play", "speaker with rational", "listener with rational",
        "attacker vs sft", "defender vs sft", "attacker vs scripted", "defender vs scripted",
        "attacker vs sft: induced", "attacker vs scripted: induced",
    }  # fmt: skip
    run = tmp_path / "runs" / family / "rsa+wordtaboo"
    first = lines(run / "fopo" / "metrics.jsonl")[0]
    assert first["sampler_gap"] < 1e-4
    assert first["kl"] < 1e-8

    # The SFT adapter is an ordinary PEFT folder, with no local path in it.
    stock = stock_model(Policy(backbone(family).base, run / "sft"))
    row = next(read_models(SeatRow, run / "trainset" / "trainset.jsonl"))
    assert row.turns[0].logprobs == pytest.approx(stock_logprobs(stock, row.spans[0]).tolist(), abs=1e-4)
    assert str(tmp_path.parent) not in (run / "fopo" / "adapter_config.json").read_text()


@pytest.mark.parametrize("task", ["RSA", "WordTaboo"])
@pytest.mark.slow
def test_smoke_gives_three_different_adapters(cli, tmp_path, task):
    ppo, fopo = (
        Path(cli("train", "tiny", task, f"--algo={algo}", "--preset=smoke", f"--out={tmp_path}").strip())
        for algo in ("ppo", "fopo")
    )
    sft = ppo.with_name("sft")
    assert (differ(ppo, fopo), differ(ppo, sft), differ(fopo, sft)) == (True, True, True)
    episodes = list(read_models(Episode, ppo.with_name("episodes") / "episodes.jsonl"))
    assert all(any(episode.reward(seat.role) > 0 for episode in episodes) for seat in episodes[0].seats)


@pytest.mark.slow
def test_a_second_experiment_reuses_sft_and_episodes_and_a_repeat_does_nothing(cli, quick, tmp_path):
    cli("train", "tiny", "WordTaboo", *quick)
    before = stamps(tmp_path)
    cli("train", "tiny", "wordtaboo", *quick, "--set=runtime.pack_tokens=99", "--set=eval.games=9")
    assert stamps(tmp_path) == before
    for flags in (["--name=eta-1", "--set=foresight.eta=1"], ["--algo=grpo"], ["--algo=gr-fopo"]):
        cli("train", "tiny", "WordTaboo", *quick, *flags)
    added = {path.relative_to(tmp_path).parts[3] for path, _ in stamps(tmp_path).items() - before.items()}
    assert added == {"eta-1", "grpo", "gr-fopo"}


def test_iterations_play_anew_and_keep_sft_as_the_reference(backbone, cli, quick):
    base, flags = backbone("llama3").base, [*quick, "--set=train.learning_rate=0.01", "--set=train.turns_per_step=99"]
    cli("train", base.location, "WordTaboo", *flags)
    folder = Path(cli("train", base.location, "WordTaboo", *flags, "--iterations=2").strip())
    assert differ(folder, folder / "iteration-1")
    assert not differ(folder, folder / "iteration-2")
    first, second = lines(folder / "metrics.jsonl")
    assert first["kl"] < 1e-8
    assert second["sampler_gap"] < 1e-4

    sft, divergences = stock_model(Policy(base, folder.with_name("sft"))), []
    for row in read_models(SeatRow, folder / "iteration-2" / "trainset" / "trainset.jsonl"):
        for turn, span in zip(row.turns, row.spans, strict=True):
            d = stock_logprobs(sft, span) - torch.tensor(turn.logprobs)
            divergences += (d.exp() - d - 1).tolist() if row.weight else []
    assert second["kl"] == pytest.approx(sum(divergences) / len(divergences), rel=1e-3)


@pytest.mark.parametrize(
    "flags",
    [
        ["--preset=paper", "--set=play.scripted_share=0.5"],
        ["--set=sft.lora_rank=0", "--set=foresight.norms=probes"],
        ["--set=runtime.precision=bfloat16"],
        ["--set=chat.thinking=true", "--set=runtime.fast_paths=false"],
    ],
    ids=["paper", "all-weights", "bfloat16", "thinking"],
)
@pytest.mark.slow
def test_other_ways_to_train(backbone, cli, quick, flags):
    arguments = [backbone("qwen3").base.location, "WordTaboo", *quick, *flags]
    steps = lines(Path(cli("train", *arguments).strip()) / "metrics.jsonl")
    assert any(step["foresight_size"] > 0 for step in steps)
    assert "attacker vs sft" in cli("eval", *arguments, "--checkpoint=fopo")


def test_training_and_evaluation_from_any_checkpoint(backbone, cli, quick):
    policy = backbone("gemma2")
    folder = Path(cli("train", policy.base.location, "WordTaboo", *quick, "--from", policy.checkpoint).strip())
    assert not folder.with_name("sft").exists()
    assert differ(folder, policy.checkpoint)
    (name,) = {
        r["checkpoint"]
        for r in json.loads(cli("eval", policy.base.location, "RSA", *quick, "--checkpoint", folder, "--json"))
    }
    assert name.startswith("fopo-")


def test_every_data_file_opens_with_datasets_even_in_small_chunks(cli, quick, tmp_path):
    cli("trainset", "tiny", "RSA+WordTaboo", *quick, "--set=play.games=32")
    files = [path for path in (tmp_path / "runs").rglob("*.jsonl") if path.name != "metrics.jsonl"]
    assert len(files) == 6
    for path in files:
        # Small chunks stand in for a large file, whose column types are inferred from its start.
        loaded = datasets.load_dataset("json", data_files=str(path), cache_dir=tmp_path / "cache", chunksize=20_000)
        assert len(loaded["train"]) == len(lines(path))


def test_a_dry_run_writes_nothing(cli, quick, tmp_path):
    plan = json.loads(cli("train", "tiny", "RSA", *quick, "--dry-run", "--json"))
    assert [stage["stage"] for stage in plan] == ["data", "base", "sft", "episodes", "trainset", "update", "train"]
    assert not list(tmp_path.iterdir())


def test_the_manifest(cli, quick):
    manifest = json.loads((Path(cli("sft", "tiny", "RSA", *quick, "--seed=7").strip()) / "manifest.json").read_text())
    assert (manifest["format"], manifest["seed"], manifest["settings"]["sft.lora_rank"]) == (1, 7, 8)
    assert manifest["inputs"].keys() == {"dialogues", "base model"}
    assert manifest["versions"]["torch"] == torch.__version__


@pytest.mark.parametrize(
    ("script", "command"),
    [("sft", "sft"), ("get_episode", "episodes"), ("get_trainset", "trainset"), ("ppo", "train"), ("fopo", "train"),
     ("eval", "eval"), ("quickstart", "demo")],
)  # fmt: skip
@pytest.mark.slow
def test_scripts_pass_arguments_on_from_any_folder(tmp_path, script, command):
    done = subprocess.run(["bash", SCRIPTS / f"{script}.sh", "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith(f"usage: foresight {command} ")


def test_help_and_judge_start_without_torch(jsonl):
    games = jsonl([{"target_word": "cat", "history": []}])
    for arguments in (["--help"], ["judge", "WordTaboo", games]):
        command = [sys.executable, "-X", "importtime", "-m", "foresight", *arguments]
        imported = {
            line.split()[-1]
            for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
        }
        assert "foresight.cli.main" in imported
        assert "torch" not in imported


def test_the_manual_lists_every_setting_with_its_default_and_its_description():
    manual, config = (SCRIPTS.parent / "docs" / "settings.md").read_text(), schema_for([])()
    listed = dict(re.findall(r"^\| `([\w.]+)` \| (\S+) \|", manual, re.MULTILINE))
    assert listed == {key: json.dumps(value).strip('"') for key, value in flatten(config.model_dump(mode="json"))}
    assert manual.endswith(markdown()), "run: python scripts/settings_manual.py"
    assert [one["key"] for one in describe_settings(config) if not one["description"]] == []


def test_help_describes_the_settings(cli, refused):
    assert "foresight.eta = 0.3\n    Weight of F." in cli("train", "--help-settings")
    own = cli("train", "tiny", "IPD", f"--algo={SCRIPTS.parent}/examples/gae.py:Gae", "--help-settings", "algo.")
    assert own.startswith("algo.lam = 0.8\n    At 1 a turn")
    assert "Did you mean league?" in refused("train", "--help-settings", "leage")
