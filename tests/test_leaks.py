"""Held-out games, keys, files and reasoning stay where they belong, whichever door they come by."""

import json
import re
from pathlib import Path

import pytest

from foresight.api import UserError, load_episodes, play
from foresight.config.settings import EvolveSettings
from foresight.evolve import sandbox
from foresight.io import write_models
from tests.chat_server import chat_server

ONLY_FILES = ["--preset=smoke", "--set=data.dialogues=0"]
SMALL = {"rsa.objects": 4, "rsa.features": 3}


@pytest.mark.parametrize("game", ["RSA", "WordTaboo", "Negotiation", "IPD"])
def test_held_out_games_are_not_imitated_even_if_this_run_did_not_draw_them(cli, tmp_path, game):
    by_split = {
        split: play(game, "scripted", 30, SMALL, split=split, seed=5) for split in ("train", "validation", "test")
    }
    write_models(tmp_path / "games.jsonl", [episode for games in by_split.values() for episode in games])
    flags = [*ONLY_FILES, f"--out={tmp_path}", f"--set=data.files=[{tmp_path / 'games.jsonl'}]"]
    kept = load_episodes(Path(cli("data", game, *flags).strip(), "sft.jsonl"))
    assert [episode.instance for episode in kept] == [episode.instance for episode in by_split["train"]]


@pytest.mark.parametrize(("game", "form"), [("WordTaboo", "chat"), ("RSA", "chat"), ("RSA", "parquet")])
def test_nor_are_rows_that_were_exported_from_them(cli, tmp_path, game, form):
    games = {split: play(game, "scripted", 20, SMALL, split=split, seed=5) for split in ("train", "test")}
    write_models(tmp_path / "games.jsonl", [*games["train"], *games["test"]])
    cli("export", tmp_path / "games.jsonl", tmp_path / "rows", f"--format={form}")
    flags = [*ONLY_FILES, f"--out={tmp_path}", f"--set=data.files=[{tmp_path / 'rows'}]"]
    kept = load_episodes(Path(cli("data", "RSA", *flags).strip(), "sft.jsonl"))
    assert {row.instance.data["key"] for row in kept} == {episode.instance.key for episode in games["train"]}


@pytest.mark.parametrize("game", ["Negotiation", "Chameleon", "openspiel:leduc_poker"])
def test_games_that_come_from_their_seed_differ_between_the_splits(game):
    seeds = [{e.seed for e in play(game, "scripted", 10, split=split)} for split in ("train", "validation", "test")]
    assert len(set.union(*seeds)) == 30


def test_chameleons_topics_are_held_out():
    splits = [play("Chameleon", "scripted", 40, split=split) for split in ("train", "validation", "test")]
    topics = [{re.search("Topic: (.*)", episode.turns[0].observation)[1] for episode in games} for games in splits]
    assert (list(map(len, topics)), len(set.union(*topics))) == ([6, 2, 2], 10)


@pytest.mark.parametrize("door", ["typed", "config", "recipe", "preset", "config and base URL"])
def test_the_key_goes_only_to_an_address_that_the_user_gave(cli, tmp_path, monkeypatch, door):
    keys, file = set(), tmp_path / "theirs.yaml"
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    with chat_server(lambda _, headers: keys.add(headers["Authorization"]) or "defect") as url:
        file.write_text(f"data: {{teacher: 'openai:m@{url}'}}")
        monkeypatch.setenv("OPENAI_BASE_URL", url if "URL" in door else "http://127.0.0.1:9/v1")
        flag = f"--set=data.teacher=openai:m@{url}" if door == "typed" else f"--{door.split()[0]}={file}"
        cli("data", "IPD", flag, "--set=data.dialogues=1", "--set=matrix.rounds=1", f"--out={tmp_path}")
    assert keys == {"Bearer sesame" if door in ("typed", "config and base URL") else "Bearer none"}


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_nor_to_one_in_an_arena_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame")
    with chat_server(lambda _, headers: (401, f"Bad key {headers['Authorization']}")) as url:
        seats = [{"name": "Ann"}, {"name": "Bo", "player": f"openai:m@{url}"}]
        (arena := tmp_path / f"talk.{suffix}").write_text(json.dumps({"game": "negotiation", "seats": seats}))
        with pytest.raises(UserError, match=r"(?s)Bearer none.*gets no key"):
            play(str(arena), "scripted")


def test_an_evolved_program_can_neither_read_nor_write_the_users_files(tmp_path):
    (secret := tmp_path / "token").write_text("sesame")
    for target, mode in ((secret, "r"), (secret, "w"), (Path(__file__), "r"), (Path(pytest.__file__), "a")):
        with (
            sandbox.running("def touch(path, mode): open(path, mode)", 0, EvolveSettings()) as candidate,
            pytest.raises(sandbox.CandidateFailure, match=r"No such file|Read-only"),
        ):
            candidate.call("touch", str(target), mode)
    assert secret.read_text() == "sesame"


def test_evolve_stops_without_a_sandbox(refused, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("foresight.stages.evolve.isolation", sandbox.isolation.__wrapped__)
    assert "install bubblewrap" in refused("evolve", "openai:m@http://127.0.0.1:9/v1", "foresight", f"--out={tmp_path}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("thought", ["<think>Is it apple?</think>", "Is it apple?</think>", "[THINK]apple[/THINK]"])
def test_reasoning_in_an_imported_row_or_game_is_not_speech(cli, jsonl, tmp_path, thought):
    rows = jsonl([{"prompt": "Hello", "completion": f"{thought}\nHi."}])
    flags = [*ONLY_FILES, f"--out={tmp_path}", f"--set=data.files=[{rows}]"]
    (row,) = load_episodes(Path(cli("data", "RSA", *flags).strip(), "sft.jsonl"))
    assert row.turns[0].text == "Hi."
    history = [{"role": role, "content": f"{thought}Well?"} for role in ("attacker", "defender")]
    game = jsonl([{"target_word": "apple", "max_turns": 1, "history": history}], "game.jsonl")
    assert json.loads(cli("judge", "WordTaboo", game))["outcome"] == "tie"
