"""Players behind a service: its failures are never moves, and no reply is bought twice."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import pytest

from foresight.cli.main import main
from foresight.config.settings import EndpointSettings
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.taboo.game import Taboo, TabooSettings
from foresight.resolve.choices import Choices
from foresight.rollout.play import Match, play
from foresight.rollout.players.endpoint import Endpoint, EndpointPlayer
from foresight.rollout.players.langchain import LangChainPlayer
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.rollout.record import record
from foresight.runtime.paid_replies import keeping_replies, usage_by_player
from foresight.seeds import derive_seed
from tests.chat_server import TORN, chat_server, completion
from tests.runs import ROOT, lines

TASK = Task({"WordTaboo": TabooSettings(max_turns=1)})
(WORD,) = Taboo.instances(TabooSettings(), "train", 1, Random(0))
FAILURES = {
    "out of credit": {"error": {"message": "You are out of credit."}},
    "no more": {"error": "no more", **completion("Hello.")},
    "choices: List should have at least 1": {"choices": []},
    "choices: Field required": {"id": "1"},
    "message: Field required": {"choices": [{"finish_reason": "stop"}]},
    "neither a reply nor": completion(None, None),
    "'error'": completion("Hel", "error"),
    "content_filter": completion("", "content_filter"),
    "not answer with a chat": completion(5),
    "cut off": b'{"choices": [{"message": {"content": "Hel',
    "end in /v1": b"<html></html>",
    "slow down": (429, "slow down"),
    "busy": (503, "busy"),
}


def matches(count=1):
    """Plays of one instance, with the very same prompts."""
    return [Match(str(n), WORD, 0, dict.fromkeys(Taboo.roles, "p")) for n in range(count)]


def endpoint(url, **settings):
    return {"p": EndpointPlayer(Endpoint("m", url), EndpointSettings(**settings), 1.0, None)}


def texts(episodes):
    return [[turn.text for turn in episode.turns] for episode in episodes]


@pytest.mark.parametrize("message", FAILURES)
def test_a_failure_is_retried_and_then_stops_the_run(message):
    answers = iter([FAILURES[message]] * 2 + ["Hi.", "Ho."] + [FAILURES[message]] * 3)
    with chat_server(lambda *_: next(answers)) as url:
        players = endpoint(url, retries=2)
        assert texts(play(TASK, matches(), players)) == [["Hi.", "Ho."]]
        with pytest.raises(UserError, match=f"openai:m failed: .*{message}"):
            play(TASK, matches(), players)
    assert not list(answers)


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        ([{"type": "text", "text": "Go "}, {"type": "thinking", "text": "Hm."}, {"text": "on."}], "Go on."),
        ("Fine \ud83d", "Fine \ufffd"),
        (json.dumps(completion("Fine X")).encode().replace(b"X", "🙂".encode()[:2]), "Fine \ufffd"),
        ({"choices": [{"message": {"content": None, "refusal": "I will not."}}]}, "I will not."),
    ],
    ids=["parts", "surrogate", "bytes", "refusal"],
)  # fmt: skip
def test_an_odd_reply_is_read_and_can_be_stored(answer, text, tmp_path):
    with chat_server(lambda *_: answer) as url, keeping_replies(tmp_path):
        played = record(matches(), partial(play, TASK, players=endpoint(url)), 4, tmp_path)
    assert texts(played) == [[text, text]]


def test_plays_with_the_same_prompt_get_their_own_replies_and_keep_them(tmp_path):
    calls = itertools.count()
    with chat_server(lambda *_: f"Reply {next(calls)}.") as url:
        with keeping_replies(tmp_path):
            first = texts(play(TASK, matches(4), endpoint(url)))
        (journal,) = (tmp_path / "replies").iterdir()
        journal.write_bytes(journal.read_bytes() + b'{"key": "torn')
        with keeping_replies(tmp_path):
            assert texts(play(TASK, matches(4), endpoint(url), parallel=1)) == first
    assert len({text for game in first for text in game}) == next(calls) == 8
    assert usage_by_player(tmp_path) == {"openai:m": {"requests": 8, "prompt_tokens": 56, "completion_tokens": 24}}


def test_a_langchain_failure_is_no_move_and_loses_no_reply(tmp_path):
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableLambda

    broken_off = AIMessage("", response_metadata={"finish_reason": "error"})
    answers = iter(["Hi.", None, {"error": "down"}, broken_off, AIMessage([{"type": "text", "text": "Ho."}])])
    players = {"p": LangChainPlayer("chain", RunnableLambda(lambda _: next(answers)), 1)}
    for message in ("returned None", "down", "broke off"):
        with keeping_replies(tmp_path), pytest.raises(UserError, match=message):
            play(TASK, matches(), players)
    with keeping_replies(tmp_path):
        assert texts(play(TASK, matches(), players)) == [["Hi.", "Ho."]]


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit, KeyboardInterrupt])
def test_no_exception_loses_a_finished_game(error, tmp_path):
    calls = itertools.count(1)

    def speak(*_):
        if next(calls) == 6:
            raise error
        return "Hello."

    resume = partial(record, matches(4), partial(play, TASK, players={"p": ScriptedPlayer("p", speak)}, parallel=1), 1)
    with pytest.raises(error):
        resume(tmp_path)
    assert texts(resume(tmp_path)) == [["Hello.", "Hello."]] * 4
    assert next(calls) - 1 == 6 + 4


def test_a_game_that_fails_in_its_last_turn_is_not_kept(monkeypatch):
    def finish(game, outcome, rewards):
        game.outcome = outcome
        raise KeyboardInterrupt

    monkeypatch.setattr(Taboo, "finish", finish)
    kept = []
    with pytest.raises(KeyboardInterrupt):
        play(TASK, matches(), {"p": ScriptedPlayer("p", lambda *_: "Hello.")}, on_end=kept.append)
    assert not kept


def line_for(request):
    return f"Think of number {derive_seed(request['messages']) % 1000}."


@pytest.mark.parametrize("key", ["teacher", "reworder"])
def test_data_from_a_failing_endpoint_is_that_of_an_undisturbed_run(cli, key, tmp_path, caplog):
    def command(url, out):
        flags = [f"--set=data.{key}=openai:m@{url}", "--set=data.dialogues=12", "--set=runtime.parallel_games=2"]
        return ["data", "WordTaboo", "--preset=smoke", f"--out={tmp_path / out}", "--set=endpoint.retries=1", *flags]

    rng, lock, bought, torn = Random(0), threading.Lock(), {"calm": Counter(), "rough": Counter()}, [TORN]
    failures = list(FAILURES.values())

    def answer(run, request, _):
        with lock:
            if run == "rough" and rng.random() < 0.45:
                failures.append(failures.pop(0))
                return torn.pop() if torn else failures[-1]
            bought[run][json.dumps(request)] += 1
        return line_for(request) + " \ud83d" if run == "calm" else [{"text": line_for(request)}, {"text": " \ud83d"}]

    with chat_server(partial(answer, "calm")) as url:
        calm = Path(cli(*command(url, "calm")).strip())
    codes = []
    while 0 not in codes and len(codes) < 60:
        with chat_server(partial(answer, "rough")) as url:  # at another address each time
            codes.append(main(command(url, "rough")))
    assert set(codes) == {2, 0}

    rough, requests = tmp_path / "rough" / calm.relative_to(tmp_path / "calm"), bought["calm"].total()
    assert (rough / "sft.jsonl").read_bytes() == (calm / "sft.jsonl").read_bytes()
    assert "Think of number" in (rough / "sft.jsonl").read_text()
    assert bought["rough"] == bought["calm"]
    manifest = json.loads((rough / "manifest.json").read_text())
    assert manifest["settings"][f"data.{key}"] == "openai:m"
    assert manifest["endpoint"] == {
        "requests": requests,
        "prompt_tokens": 7 * requests,
        "completion_tokens": 3 * requests,
    }
    assert f"openai:m answered {requests} requests, with {7 * requests} prompt" in caplog.text
    assert not any("127.0.0.1" in file.read_text() for file in rough.iterdir())


@pytest.mark.parametrize("address", ["127.0.0.1:9/v1", "http://127.0.0.1:nine/v1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(UserError, match="An endpoint is written"):
        Endpoint.parse(f"openai:m@{address}")


def test_ctrl_c_keeps_the_replies_on_their_way_and_a_second_stops_at_once(tmp_path):
    calls, asked, late, over = itertools.count(), threading.Barrier(3), threading.Event(), threading.Event()

    def answer(*_):
        first = next(calls) == 0
        asked.wait(60)
        (late if first else over).wait(120)
        return "Hello."

    with chat_server(answer) as url:
        flags = ["--preset=smoke", f"--out={tmp_path}", f"--set=data.teacher=openai:m@{url}"]
        process = subprocess.Popen(
            [sys.executable, "-m", "foresight", "data", "WordTaboo", *flags, "--set=endpoint.concurrency=2"],
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        try:
            asked.wait(60)
            process.send_signal(signal.SIGINT)
            assert any(b"second Ctrl-C" in line for line in process.stderr)
            late.set()
            while process.poll() is None and not any(file.read_text() for file in tmp_path.rglob("replies/*")):
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == 130
        finally:
            over.set()
            process.kill()
            process.communicate()
    assert [reply["text"] for file in tmp_path.rglob("replies/*") for reply in lines(file)] == ["Hello."]
    assert next(calls) == 2


def test_a_slow_reply_holds_up_no_other_game():
    others_ended, calls, ended = threading.Event(), itertools.count(), []

    def answer(*_):
        return "Too late." if next(calls) == 0 and not others_ended.wait(30) else "Hello."

    def note(episode):
        ended.append(episode)
        if len(ended) == 7:
            others_ended.set()

    with chat_server(answer) as url:
        episodes = play(TASK, matches(8), endpoint(url, concurrency=2), parallel=2, on_end=note)
    assert texts(episodes) == [["Hello.", "Hello."]] * 8


@pytest.mark.parametrize("name", ["WordTaboo", "IPD", "Chameleon"])
def test_replies_in_any_order_give_the_games_of_lock_step(name):
    task = Choices(name, preset="smoke").resolve()[1]
    instances = task.rules[name].instances(task.settings[name], "train", 6, Random(0))
    seats = dict(zip(task.all_roles(name), itertools.cycle("aab")))
    games = [Match(str(n), instance, n, seats) for n, instance in enumerate(instances)]

    class Slow(ScriptedPlayer):
        slots = 5

        def answer(self, ask):
            time.sleep(Random(ask.seed).random() ** 4 / 50)
            return super().answer(ask)

    expected = play(task, games, {"a": ScriptedPlayer(), "b": ScriptedPlayer()})
    assert play(task, games, {"a": Slow(), "b": ScriptedPlayer()}, parallel=4) == expected
