"""Training rows in other tools' formats and kinds of file."""

import csv
import json
from pathlib import Path

import pyarrow.parquet
import pytest

from foresight.bridges.export import export
from foresight.bridges.imports import read_episodes
from foresight.episode import Episode, Turn
from foresight.errors import UserError
from foresight.io import read_models
from foresight.io.files import write_models
from tests.games.tables import play_all, scripted, task_of


def chat(*lines):
    return [{"role": role, "content": content, **(more[0] if more else {})} for role, content, *more in lines]


def read(*paths):
    return [episode for _, episode in read_episodes(paths, task_of("WordTaboo"))]


def exchanges(episode):
    return [(turn.observation, turn.text, *["context"] * turn.context_only) for turn in episode.turns]


def save(path, rows):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";" if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in rows)
    else:
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)))
    return path


GOOD = {"prompt": "Q", "completion": "A"}
ONE, RETRY = [("Q", "A")], [("Q", "no", "context"), ("Again", "A")]
CALL = {"tool_calls": [{"function": {"name": "clock"}}]}
FORMATS = {
    "spag": ({"query": "Q", "target": "A"}, ONE),
    "prompt and answer": ({"Prompt": "Q", "ANSWER": "A"}, ONE),
    "prompt and completion": (GOOD | {"label": True}, ONE),
    "question": ({"question": "Q", "response": "A"}, ONE),
    "alpaca": ({"instruction": "Q", "input": "", "output": "A"}, ONE),
    "alpaca in full": (
        {"system": "S", "history": [["H", "B"]], "instruction": "Q", "input": "I", "output": 5},
        [("S\n\nH", "B"), ("Q\n\nI", "5")],
    ),
    "system and input": ({"system": "S", "prompt": "Q", "input": "I", "answer": "A"}, [("S\n\nQ\n\nI", "A")]),
    "sharegpt": (
        {"system": "S", "conversations": [{"from": "human", "value": "Q"}, {"From": "GPT", "Value": "A"}]},
        [("S\n\nQ", "A")],
    ),
    "model": ({"messages": chat(("user", "Q"), ("model", "A"), ("user", "R"), ("assistant", "B"))}, [*ONE, ("R", "B")]),
    "parts": (
        {"messages": chat(*((role, [{"type": "text", "text": t} for t in "12"]) for role in ("user", "assistant")))},
        [("12", "12")],
    ),
    "conversational": (
        {"prompt": chat(("user", "Q"), ("assistant", "no"), ("user", "Again")), "completion": chat(("assistant", "A"))},
        RETRY,
    ),
    **{
        mark: (
            {"messages": chat(("user", "Q"), ("assistant", "no", {mark: no}), ("user", "Again"), ("assistant", "A"))},
            RETRY,
        )
        for mark, no in {"weight": 0, "training": False, "masked": True}.items()
    },
}


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize("form", FORMATS)
def test_each_format_in_each_kind_of_file(tmp_path, caplog, form, suffix):
    row, expected = FORMATS[form]
    episodes = read(save(tmp_path / f"rows{suffix}", [row, row]))
    assert [exchanges(episode) for episode in episodes] == [expected] * 2
    assert {episode.outcome for episode in episodes} == {"instruction"}
    assert not caplog.messages


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"messages": chat(("user", "Q"), ("assistant", "A")), "label": False}, "`label` is false"),
        (GOOD | {"Label": "FALSE"}, "`label` is false"),
        (GOOD | {"kto_tag": 0}, "`kto_tag` is false"),
        ({"target_word": "cat", "history": [], "label": False}, "`label` is false"),
        (GOOD | {"weight": 0}, "`weight` is 0"),
        ({"messages": chat(("user", "Q"), ("assistant", "", CALL), ("assistant", "A"))}, "tool calls are not read"),
        ({"messages": chat(("user", "Q"), ("assistant", None, CALL), ("tool", "9"))}, "tool calls are not read"),
        ({"conversations": [{"from": "function_call", "value": "{}"}]}, "tool calls are not read"),
        ({"messages": chat(("assistant", [{"type": "tool_use"}]))}, "tool calls are not read"),
        ({"messages": chat(("user", [{"type": "image"}]), ("assistant", "A"))}, "images, audio and files are not read"),
        (GOOD | {"images": ["a.png"]}, "images, audio and files are not read"),
        ({"messages": chat(("user", "Q"), ("assistant", None))}, "a reply is empty"),
        (GOOD | {"completion": " "}, "a reply is empty"),
        (GOOD | {"prompt": ""}, "the prompt is empty"),
        ({"messages": chat(("user", "Q"), ("assistant", "A", {"weight": 0}))}, "there is no assistant message"),
    ],
)
def test_what_is_left_out_is_counted_once(jsonl, caplog, row, reason):
    path = jsonl([GOOD, row, row])
    assert [exchanges(episode) for episode in read(path)] == [exchanges(episode) for episode in read(path)] == [ONE]
    (message,) = caplog.messages
    assert f"left out 2 of 3 rows: {reason}" in message
    assert f"{path}, line 2" in message


def test_what_is_ignored_is_named_once(jsonl, caplog):
    messages = chat(("user", "Q"), ("assistant", "A", {"reasoning": "Hm."}), ("user", "Thanks"))
    game = {"target_word": "cat", "max_turns": 1, "history": [], "winner": "x"}
    path = jsonl([GOOD | {"source": "web", "tags": []}, {"messages": messages, "source": "web"}, game])
    assert len(read(path)) == len(read(path)) == 3
    assert caplog.messages == [
        f"{path}: ignored `source` (in 2 of 3 rows), a message's `reasoning` (in 1 of 3 rows), "
        "messages after the last reply (in 1 of 3 rows), `winner` (in 1 of 3 rows)."
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": chat(("narrator", "Q"), ("assistant", "A"))}, "message 1: unknown role 'narrator'"),
        ({"messages": chat(("user", "Q"), ("assistant", "A", {"weight": 0.5}))}, "`weight` must be true or false"),
        ({"messages": [{"role": "user", "body": "Q"}]}, "needs `content`"),
        ({"messages": "Hello"}, "must be a list of messages"),
        (GOOD | {"label": -1}, "`label` must be true or false"),
        (GOOD | {"reward": 1, "Reward": -1}, "'reward' is given twice"),
        (GOOD | {"completion": {"a": 1}}, "`completion`: expected text"),
        (FORMATS["weight"][0] | {"reward": 1}, "both a reward and a reply that is context only"),
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, "preference pairs"),
        ({"prompt": "Q", "reply": "A"}, "has `prompt`, `reply`, and no reply"),
        ({"text": "Q A"}, "has `text`. Expected .*Alpaca"),
    ],
)
def test_what_is_refused_names_its_cause(jsonl, row, cause):
    with pytest.raises(UserError, match=f"input.jsonl, line 2.*{cause}"):
        read(jsonl([GOOD, row]))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.parquet", b"PAR1 cut off", "as Parquet"),
        ("a.jsonl.gz", b"\x1f\x8b", "Unpack it"),
        ("a.csv", b"prompt,answer\n", "no rows"),
        ("a.csv", b"""prompt,completion\n"[{'role': 'user', 'content': 'Q'}]",A\n""", "`prompt`: not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_read(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read(tmp_path / name)


def test_a_sheet_with_a_title_and_empty_cells(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("My rows\n\n Prompt ;Answer;Reward;Label\nQ, R;A;;\n;;;\nQ;B;-1;TRUE\nQ;C;1;0\n")
    assert [(exchanges(e), e.outcome) for e in read(tmp_path / "a.csv")] == [
        ([("Q, R", "A")], "instruction"),
        ([("Q", "B")], "rewarded"),
    ]
    assert "skipped as a title: 'My rows'" in caplog.text


@pytest.mark.parametrize("form", ["chat", "parquet"])
def test_our_own_export_comes_back(tmp_path, jsonl, form):
    games = play_all("WordTaboo", scripted, 3)
    rows = read(jsonl([GOOD] * 2001 + [FORMATS["weight"][0] | {"weight": 2}]))  # the weights come after the first batch
    write_models(tmp_path / "episodes.jsonl", [*games, *rows])
    back = read(export(tmp_path, tmp_path / "out", form))
    seats = [(game, seat.role) for game in games for seat in game.seats]
    for (game, role), episode in zip(seats, back[: len(seats)], strict=True):
        assert exchanges(episode) == [(turn.observation, turn.text) for turn in game.turns_of(role)]
        assert (episode.outcome, episode.reward(role)) == ("rewarded", game.reward(role))
    assert [(e.turns, e.weight, e.outcome) for e in back[len(seats) :]] == [
        (e.turns, e.weight, e.outcome) for e in rows
    ]


def test_an_episode_in_any_letter_case(jsonl):
    (episode,) = play_all("WordTaboo", scripted, 1)
    record = episode.model_dump()
    turns = [
        {key.title(): value for key, value in turn.items()} | {"Role": turn["role"].upper()} for turn in record["turns"]
    ]
    assert read(jsonl([record | {"turns": turns}]))[0].turns == episode.turns
    with pytest.raises(UserError, match="the role 'judge' has no seat"):
        read(jsonl([record | {"turns": [record["turns"][0] | {"role": "judge"}]}]))


def test_a_turn_is_stored_as_context_only_if_it_is():
    turn = Turn(role="a", round=1, observation="Q", text="A")
    assert turn.model_dump_json().endswith('"kept":null,"tokens":null,"credit":null}')
    turn.context_only = True
    assert Turn.model_validate_json(turn.model_dump_json()).context_only


def test_the_command_line(cli, refused, quick, jsonl, caplog):
    flags = ["WordTaboo", *quick, "--set=data.dialogues=0"]
    folder = cli("data", *flags, f"--set=data.files={jsonl([FORMATS['weight'][0], GOOD | {'label': False}])}").strip()
    assert [exchanges(episode) for episode in read_models(Episode, Path(folder, "sft.jsonl"))] == [RETRY]
    assert caplog.text.count("left out 1 of 2 rows") == 1
    silent = jsonl([play_all("WordTaboo", scripted, 1)[0].model_dump() | {"turns": []}], "silent.jsonl")
    assert "silent.jsonl, line 1: this episode has no turns" in refused("data", *flags, f"--set=data.files={silent}")
    assert "No seat has spoken" in refused("export", silent, silent.with_name("out"), "--format=chat")


def test_a_reply_with_weight_0_is_read_but_not_imitated(backbone, jsonl):
    from foresight.config.settings import ChatSettings
    from foresight.models.loading import load_chat
    from foresight.training.data.encode import imitation_examples

    template = load_chat(backbone("llama3").base, ChatSettings())
    plain = {"messages": chat(("user", "Q"), ("assistant", "no"), ("user", "Again"), ("assistant", "A"))}
    marked, whole = imitation_examples(read(jsonl([FORMATS["weight"][0], plain])), template)
    assert [template.visible_text(span.reply) for span in whole.spans] == ["no", "A"]
    assert marked.spans == whole.spans[1:]
