"""Exports that other trainers read as they are."""

import math
from random import Random

import datasets
import pytest
import torch
import trl
from transformers import AutoModelForCausalLM, AutoTokenizer

from foresight.cli.main import main
from foresight.games.listed import random_legal
from foresight.io.files import write_models
from tests.games.tables import play_all
from tests.runs import lines, quick_flags


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A `tiny` and its games, with several plays of each instance."""
    out = tmp_path_factory.mktemp("runs")
    flags = [*quick_flags(out), "--set=chat.legal_only=true", "--set=play.plays=4", "--set=play.games=24"]
    assert main(["episodes", "tiny", "IPD", *flags]) == 0
    return out / "tiny/ipd"


def trainer_on(name, form, run, cli, tmp_path, **options):
    cli("export", run / "episodes", tmp_path / "rows.jsonl", f"--format={form}")
    rows = datasets.load_dataset("json", data_files=str(tmp_path / "rows.jsonl"), cache_dir=tmp_path / "cache")
    config = getattr(trl, f"{name}Config")(
        tmp_path / "out", max_steps=2, per_device_train_batch_size=2, learning_rate=0.01, use_cpu=True, bf16=False,
        report_to=[], save_strategy="no", **options,
    )  # fmt: skip
    model, tokenizer = AutoModelForCausalLM.from_pretrained(run / "base"), AutoTokenizer.from_pretrained(run / "base")
    return getattr(trl, f"{name}Trainer")(model, args=config, train_dataset=rows["train"], processing_class=tokenizer)


@pytest.mark.xdist_group("other trainers")
@pytest.mark.parametrize(("name", "form"), [("DPO", "dpo"), ("KTO", "kto"), ("SFT", "prompt-completion")])
@pytest.mark.slow
def test_trl_takes_steps_on_an_export(name, form, run, cli, tmp_path):
    trainer = trainer_on(name, form, run, cli, tmp_path)
    before = [weight.detach().clone() for weight in trainer.model.parameters()]
    done = trainer.train()
    assert done.global_step == 2
    assert 0 < done.training_loss < math.inf
    assert not all(map(torch.equal, before, trainer.model.parameters()))


@pytest.mark.xdist_group("other trainers")
def test_tiny_marks_its_replies_for_trls_loss(run, cli, tmp_path):
    trainer = trainer_on("SFT", "chat", run, cli, tmp_path, assistant_only_loss=True)
    labels = trainer.data_collator([trainer.train_dataset[0]])["labels"][0]
    replies = [m["content"] for m in lines(tmp_path / "rows.jsonl")[0]["messages"] if m["role"] == "assistant"]
    assert trainer.processing_class.decode(labels[labels >= 0]) == "".join(f"{reply}<|end|>" for reply in replies)


@pytest.fixture
def exported(cli, tmp_path):
    """Exports 40 random plays of a prisoner's dilemma of two rounds."""
    draw = Random(0)
    episodes = play_all("IPD", lambda ask: random_legal(ask.game, ask.role, draw), 40, "matrix.rounds=2")
    episodes = [episode.model_copy(update={"instance": episodes[0].instance}) for episode in episodes]
    write_models(tmp_path / "episodes.jsonl", episodes)

    def export(form, *flags):
        target = tmp_path / f"{form}{len(flags)}.out"
        cli("export", tmp_path, target, f"--format={form}", *flags)
        return target

    export.episodes = episodes
    return export


def test_dpo_prefers_what_pays_in_the_last_round(exported):
    last = [row for row in lines(exported("dpo")) if row["turn"] == 1]
    assert len(last) >= 4
    assert sum(row["chosen"][0]["content"] == "defect" for row in last) > 0.7 * len(last)
    assert all(row["chosen_return"] > row["rejected_return"] and row["chosen"] != row["rejected"] for row in last)


def test_filters_keep_just_the_seats_that_pass(exported):
    first = exported.episodes[0].seats[0].role
    rows = lines(exported("chat", "--min-reward=-3", "--max-reward=-1", f"--role={first.upper()}"))
    wanted = [episode.id for episode in exported.episodes if -3 <= episode.reward(first) <= -1]
    assert [(row["episode"], row["role"]) for row in rows] == [(name, first) for name in wanted]
    assert 0 < len(wanted) < 40
    assert {(row["instance"], len(row["returns"])) for row in rows} == {(exported.episodes[0].instance.key, 2)}


def test_a_filter_that_matches_nothing_is_refused_and_leaves_no_file(exported, refused, tmp_path):
    assert "no 'spaeker'" in refused("export", tmp_path, tmp_path / "x", "--format=kto", "--role=spaeker")
    assert "passes the filters" in refused("export", tmp_path, tmp_path / "x", "--format=parquet", "--min-reward=9")
    assert not (tmp_path / "x").exists()


def test_kto_labels_split_each_role_at_its_mean(exported):
    rows = lines(exported("kto"))
    for role in {row["role"] for row in rows}:
        mean = sum(episode.reward(role) for episode in exported.episodes) / 40
        assert all(row["label"] == (row["reward"] > mean) for row in rows if row["role"] == role)
