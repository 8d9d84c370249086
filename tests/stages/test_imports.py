import json
from pathlib import Path

import pytest

from foresight.episode import Episode
from foresight.io import read_models
from foresight.training.data.trainset import SeatRow


def game(word, *texts):
    history = [{"role": role, "content": text} for role, text in zip(["Attacker", "defender"], texts, strict=False)]
    return {"target_word": word, "max_turns": 2, "history": history}


def dialogues(printed):
    return list(read_models(Episode, Path(printed.strip()) / "sft.jsonl"))


def test_spag_games_are_judged_again_and_never_leak_a_held_out_word(cli, quick, tmp_path, caplog):
    folder = Path(cli("data", "WordTaboo", *quick).strip())
    held_out = json.loads((folder / "test.jsonl").read_text().splitlines()[0])["data"]["target_word"]
    path = tmp_path / "games.json"
    games = [game("null", "Nothing?", "Null."), game("art", "Fun?", "A party."), game(held_out, "So?", held_out)]
    path.write_text(json.dumps(games, indent=2), encoding="utf-8-sig")
    (episode,) = dialogues(cli("data", "WordTaboo", *quick, "--set=data.dialogues=0", f"--set=data.files={path}"))
    assert (episode.instance.data, episode.outcome) == ({"target_word": "null"}, "attacker_wins")
    assert "1 imported games are unfinished" in caplog.text
    assert "1 imported games are on held-out instances" in caplog.text


def test_spag_rows_train_by_themselves(backbone, cli, quick, jsonl):
    rows = [
        {"query": "Lure me.", "target": "What boils?", "reward": 0.5, "weight": 2, "role": "attacker"},
        {"prompt": "Lure me again.", "answer": "kettle", "reward": "-1", "role": "attacker", "weight": None},
        {"query": "Add 1 and 1.", "target": "2", "reward": 0, "type": "sft"},
    ]
    flags = ["--algo=ppo", "--set=play.games=0", f"--set=reward.files={jsonl(rows)}", "--set=train.sft_mix=0.5"]
    folder = Path(cli("train", backbone("llama3").base.location, "WordTaboo", *quick, *flags).strip())
    labelled = read_models(SeatRow, folder.with_name("trainset") / "trainset.jsonl")
    assert [(r.turns[0].text, r.turns[0].discounted_return, r.weight) for r in labelled] == [
        ("What boils?", 0.5, 2),
        ("kettle", -1, 1),
    ]
    metrics = json.loads((folder / "metrics.jsonl").read_text())
    assert metrics["sampler_gap"] < 1e-4
    assert metrics["cross_entropy"] > 0


def test_instruction_rows_join_sft(backbone, cli, quick, jsonl):
    chat = {"messages": [{"role": r, "content": "Hello."} for r in ("system", "user", "assistant")]}
    rows = jsonl([chat, {"prompt": "Add 1 and 1.", "answer": "2"}] * 4)
    folder = cli("sft", backbone("gemma2").base.location, "RSA", *quick, f"--set=sft.instructions={rows}").strip()
    assert len((Path(folder) / "metrics.jsonl").read_text().splitlines()) == (12 + 8) / 4


@pytest.mark.parametrize("key", ["teacher", "reworder"])
def test_any_model_can_teach_or_reword(backbone, cli, quick, key):
    scripted = dialogues(cli("data", "WordTaboo", *quick))
    flags = [f"--set=data.{key}={backbone('llama3').base.location}", "--set=chat.reply_tokens=200"]
    spoken = dialogues(cli("data", "WordTaboo", *quick, *flags))
    assert [episode.instance for episode in spoken] == [episode.instance for episode in scripted]
    assert [turn.text for e in spoken for turn in e.turns] != [turn.text for e in scripted for turn in e.turns]


@pytest.mark.parametrize(("size", "teacher"), [(1e3, "llama3"), (3e9, "scripted")])
def test_a_large_model_teaches_itself(backbone, cli, monkeypatch, tmp_path, size, teacher):
    monkeypatch.setattr("foresight.stages.common.run.SELF_TEACHING_SIZE", size)
    printed = cli(
        "sft",
        backbone("llama3").base.location,
        "Negotiation",
        "--preset=gpu",
        f"--out={tmp_path}",
        "--dry-run",
        "--json",
    )
    assert json.loads(printed)[0]["settings"]["data.teacher"] == teacher
