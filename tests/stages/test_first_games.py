"""A run says who learns beside whom, and stops while it is cheap if its games are of no use."""

import json

import pytest

from foresight.resolve.choices import Choices
from foresight.rollout.lineup import Lineup
from tests.chat_server import chat_server


def test_a_teacher_that_always_forfeits_is_stopped_after_its_first_games(refused, tmp_path):
    asked = []
    with chat_server(lambda request, _: asked.append(request) or "Let me list all that I see.") as url:
        flags = [f"--out={tmp_path}", "--set=data.dialogues=5000", f"--set=data.teacher=openai:m@{url}"]
        # With several requests at once, later games would go on for as long as one of the first is held up.
        said = refused("data", "RSA", "--preset=smoke", "--set=endpoint.concurrency=1", *flags)
    assert "speaker: Let me list all that I see." in said
    assert "data.teacher" in said
    assert len(asked) < 300


def test_early_forfeits_among_longer_good_games_do_not_stop_a_teacher(cli, tmp_path):
    def answer(request, _):
        words = json.dumps(request["messages"])
        return "" if "secret word: b" in words or "secret word: c" in words else "Go on."

    with chat_server(answer) as url:
        flags = [f"--out={tmp_path}", "--set=data.dialogues=130", f"--set=data.teacher=openai:m@{url}"]
        cli("data", "WordTaboo", "--preset=smoke", "--set=taboo.max_turns=1", *flags)


def test_a_policy_that_always_forfeits_is_stopped(refused, quick):
    untaught = ["--set=tiny.steps=1", "--set=sft.learning_rate=0", "--set=chat.reply_tokens=1"]
    said = refused("episodes", "tiny", "RSA", *quick, *untaught, "--set=play.games=2000", "--set=play.scripted_share=0")
    assert "unusable" in said
    assert "more SFT" in said


@pytest.mark.parametrize(
    ("task", "preset", "settings", "words"),
    [
        ("WordTaboo", "gpu", [], "In WordTaboo, every seat learns, beside the script `scripted` (50%) and in self-play (50%)."),  # noqa: E501
        ("WordTaboo", "paper", [], "In WordTaboo, every seat learns, in self-play."),
        ("RSA", "cpu", [], "In RSA, only the speaker learns, beside the script `literal`."),
        ("RSA", "gpu", [], "In RSA, only the speaker learns, beside the script `literal` (50%) and beside a frozen copy of the policy (50%); then only the listener learns, beside the script `literal` (50%) and beside a frozen copy of the policy (50%)."),  # noqa: E501
        ("IPD", "gpu", ["play.scripted_share=0.25"], "In IPD, every seat learns, beside the script `scripted` (25%) and in self-play (75%)."),  # noqa: E501
    ],
)  # fmt: skip
def test_who_learns_beside_whom(task, preset, settings, words):
    config, task = Choices(task, preset=preset, assignments=settings).resolve()
    assert Lineup(task, config.play).in_words() == words


def test_a_run_says_so_before_its_first_stage(cli, quick, caplog):
    cli("train", "tiny", "IPD", *quick, "--dry-run")
    assert "In IPD, every seat learns" in caplog.text


@pytest.mark.parametrize(
    ("task", "preset", "teacher"),
    [("RSA", "gpu", "literal"), ("RSA", "paper", "rational"), ("WordTaboo", "gpu", "guesser")],
)
def test_a_large_model_is_taught_by_a_script(task, preset, teacher):
    assert Choices(task, preset=preset).resolve()[0].data.teacher == teacher


def test_check_plays_a_model_and_shows_its_faults(cli):
    with chat_server(lambda request, _: "I would rather not.") as url:
        command = "check", "IPD", f"--model=openai:m@{url}", "--games=3"
        (found,) = json.loads(cli(*command, "--json"))
        assert (found["model"]["invalid"], found["model"]["outcomes"]) == (1, {"forfeit": 1})
        assert "first: I would rather not." in cli(*command)
