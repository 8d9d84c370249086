"""`foresight evolve`, with a stand-in endpoint for a model."""

import json
import re
from pathlib import Path

import pytest

from foresight.evolve.search import code_in, essence, fenced
from tests.chat_server import chat_server
from tests.runs import distance, lines

SPACE = """
from foresight.api import Space


class Higher(Space):
    name, task = "higher", "Write `value()`, which returns a high number."
    seeds = {"one": "def value():\\n    return 1\\n", "two": "def value():\\n    return 2\\n"}

    def fitness(self, candidate, seed, held_out):
        return candidate.call("value")
"""


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "higher.py").write_text(SPACE)
    settings = ["jobs=1", "trials=1", "fresh_trials=2", "population=2"]
    return [f"{tmp_path}/higher.py:Higher", f"--out={tmp_path}", *(f"--set=evolve.{s}" for s in settings)]


def one_more(request, _):
    """Writes a program that is 1 better than the best in the prompt."""
    best = max(map(int, re.findall(r"return (\d+)", request["messages"][0]["content"])))
    return f"Here it is:\n```python\ndef value():\n    return {best + 1}\n```\nEnjoy."


def test_selection_climbs_and_the_control_does_not(cli, flags, tmp_path):
    with chat_server(one_more) as url:
        command = ["evolve", f"openai:m@{url}", *flags, "--generations=3", "--children=2"]
        rows = json.loads(cli(*command, "--json", "--set=evolve.jobs=2"))
    assert [(row["generation"], row["parents"], row["fitness"]) for row in rows] == [
        (0, [], 1), (0, [], 2), (1, ["one", "two"], 3), (2, ["1.1", "two"], 4), (3, ["1.1", "2.1"], 5),
    ]  # fmt: skip
    folder = tmp_path / "openai-m/evolve-higher/search"
    assert [row["fitness"] for row in lines(folder / "control.jsonl")] == [1, 2, 3]
    finals = json.loads((folder / "finals.json").read_text())
    assert finals["control"] == {"samples": 6, "duplicates": 5, "ran": 1}
    assert {row["program"]: row["mean"] for row in finals["figures"]} == {
        "best seed": 2, "best child": 5, "best of the control": 3,
        "best child less best seed": 3, "best child less best of the control": 2,
    }  # fmt: skip
    assert "return 5" in (folder / "winner.py").read_text()
    assert "of 6 samples, 3 were duplicates and 3 ran" in cli(*command)  # and the endpoint is gone


def test_a_resumed_search_buys_no_reply_twice(cli, refused, flags):
    asked = []

    def fails_once(request, headers):
        asked.append(request)
        return (400, "no credit") if len(asked) == 4 else one_more(request, headers)

    with chat_server(fails_once) as url:
        command = ["evolve", f"openai:m@{url}", *flags, "--generations=2", "--children=2", "--json"]
        assert "no credit" in refused(*command, "--set=endpoint.concurrency=1")
        assert json.loads(cli(*command))[-1]["fitness"] == 4
    assert len(asked) == 2 * 2 * 2 + 1


def test_a_bad_child_only_fails(cli, flags):
    bodies = ["while True: pass", "raise SystemExit(0)", "return len(bytearray(2**32))", "return (", "return 7"]
    replies = (f"```python\ndef value():\n    {body}\n```" for body in bodies * 2)
    with chat_server(lambda *_: next(replies)) as url:
        limits = ["--set=evolve.seconds=4", "--set=endpoint.concurrency=1"]
        rows = json.loads(
            cli("evolve", f"openai:m@{url}", *flags, *limits, "--generations=1", "--children=5", "--json")
        )
    assert [(row["fitness"], (row["failure"] or "")[:11]) for row in rows[2:]] == [
        (None, "It ran out "), (None, "It ended wi"), (None, "MemoryError"), (None, "SyntaxError"), (7, ""),
    ]  # fmt: skip


def test_mistakes_are_named(refused, flags):
    assert "Did you mean cartpole?" in refused("evolve", "tiny", "cartpol")
    assert "needs a local model" in refused("evolve", "openai:m@http://127.0.0.1:1/v1", *flags, "--tune")


def test_a_local_model_is_tuned_on_its_good_children(cli, backbone, flags, tmp_path, monkeypatch):
    from foresight.stages.evolve import Proposer

    speak, loaded = Proposer._speak, []

    def with_sense(author, asks):
        speak(author, asks)  # a random model writes nothing that runs
        loaded.append(author.checkpoint.folder and Path(author.checkpoint.folder).name)
        return [one_more({"messages": ask.messages()}, None) for ask in asks]

    monkeypatch.setattr(Proposer, "_speak", with_sense)
    command = ["evolve", backbone("qwen3").base.location, *flags, "--children=1", "--set=chat.reply_tokens=4", "--tune"]
    for generations in (2, 3):
        cli(*command, f"--generations={generations}", f"--name={generations}")
    assert loaded[4:] == [None, "author-2", "author-3", None, None, None]  # the control's author is never tuned
    assert distance(*(tmp_path / f"qwen3/evolve-higher/{name}/author" for name in "23")) > 0


def test_tiny_goes_through_a_search_at_smoke_size(cli, quick):
    assert "No child ran" in cli("evolve", "tiny", "cartpole", *quick, "--generations=1", "--set=evolve.jobs=1")


def test_code_is_found_in_a_reply_and_compared_without_its_layout():
    assert code_in("Try:\n```\nx\n```\nor\n```py\ndef f():\n    return 1") == "def f():\n    return 1\n"
    assert essence('def f( x ):\n  """Doc."""\n  return x  # same') == essence("def f(x):\n    return (x)")
    assert essence("x = 1") != essence("x = 2")
    assert fenced('x = "```"').startswith("````python")
