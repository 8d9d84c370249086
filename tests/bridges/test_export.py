import csv
import json

import datasets
import pytest

from foresight.bridges.imports import read_episodes
from foresight.io.files import write_models
from tests.games.tables import play_all, scripted, task_of

NASTY = ['=HYPERLINK("x")', "'quoted", '-1, "two"\nlines', "@home é"]


def saved(tmp_path, episodes):
    write_models(tmp_path / "episodes.jsonl", episodes)
    return tmp_path


@pytest.mark.parametrize("form", ["chatarena-json", "chatarena-csv"])
def test_a_history_comes_back_as_each_seat_saw_it(cli, tmp_path, form):
    episodes = play_all(
        "Chameleon", lambda ask: NASTY[ask.seed % 4] if not ask.past else scripted(ask), 4, "chameleon.players=11"
    )
    cli("export", saved(tmp_path, episodes), tmp_path / "out", f"--format={form}")
    files = sorted((tmp_path / "out").iterdir())
    for episode, (_, back) in zip(episodes, read_episodes(files, task_of("Chameleon")), strict=True):
        assert [(t.role, t.observation, t.text) for t in back.turns] == [
            (t.role, t.observation, t.text) for t in episode.turns
        ]
    rows = list(csv.DictReader(files[0].open(newline=""))) if "csv" in form else json.loads(files[0].read_text())
    assert list(rows[0]) == ["agent_name", "content", "turn", "timestamp", "visible_to", "msg_type"]
    assert sum(row["visible_to"] == "all" for row in rows) == 11
    assert str(rows[0]["visible_to"]) == "['Player 1']"
    assert any(row["content"][0] in "=-@" for row in rows) == ("json" in form)


def test_an_imported_history_keeps_its_secrets(jsonl):
    rows = [("Moderator", "psst", 0, "Player 10"), ("Player 1", "rock<EOS>", 1, "all")]
    rows += [("Player 10", "paper", 1, "all"), ("Player 1", "again", 2, "all")]
    path = jsonl(dict(zip(["agent_name", "content", "turn", "visible_to"], row, strict=True)) for row in rows)
    ((_, episode),) = read_episodes([path], task_of("IPD"))
    assert [(t.observation, t.text) for t in episode.turns] == [
        ("", "rock"),
        ("psst", "paper"),
        ("Player 10: paper", "again"),
    ]


def test_spag_games_are_judged_as_they_were_played(cli, refused, tmp_path):
    episodes = play_all("WordTaboo", scripted, 20)
    cli("export", saved(tmp_path, episodes), tmp_path / "spag.json", "--format=spag")
    judged = cli("judge", "WordTaboo", tmp_path / "spag.json").splitlines()
    assert [json.loads(line)["outcome"] for line in judged] == [episode.outcome for episode in episodes]
    assert "exists" in refused("export", tmp_path, tmp_path / "spag.json", "--format=chat")
    assert "is for WordTaboo" in refused(
        "export", saved(tmp_path, play_all("IPD", scripted)), tmp_path / "x", "--format=spag"
    )


def test_chats_open_with_datasets_as_json_lines_and_parquet(cli, tmp_path):
    episodes, loaded = play_all("Negotiation", scripted, 3), []
    for form, builder in {"chat": "json", "parquet": "parquet"}.items():
        cli("export", saved(tmp_path, episodes), tmp_path / f"out.{builder}", f"--format={form}")
        found = datasets.load_dataset(
            builder, data_files=str(tmp_path / f"out.{builder}"), cache_dir=tmp_path / "cache"
        )
        loaded.append(found["train"].to_list())
    assert loaded[0] == loaded[1]
    assert [row["reward"] for row in loaded[0]] == [e.reward(role) for e in episodes for role in ("first", "second")]
    assert loaded[0][1]["messages"][1] == {"role": "assistant", "content": episodes[0].turns[1].text}


def test_a_history_as_a_spreadsheet_leaves_it(tmp_path, caplog):
    lines = ["My game", "Agent_Name;Content;Turn;Visible_To", "moderator;Go;0;ALL", "Ann;Hi;1;Bbo", "Bob;;2;all"]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    ((_, episode),) = read_episodes([tmp_path / "a.csv"], task_of("IPD"))
    assert [(t.role, t.observation, t.context_only) for t in episode.turns] == [
        ("Ann", "Go", False),
        ("Bob", "Go", True),
    ]
    assert "1 of 2 messages by players are empty" in caplog.text
    assert "names 'Bbo', but no such player speaks" in caplog.text
