"""A judge with a rubric, as a metric and as a reward."""

import json
import re
from statistics import fmean

import pytest

from foresight.api import load_episodes
from tests.chat_server import chat_server
from tests.runs import lines, metrics


def by_length(request, _):
    """Scores the attacker by the length of its first line, and can make nothing of a defender."""
    asked = request["messages"][-1]["content"]
    assert "Rubric: Is it subtle?" in asked
    first = json.loads(re.search(r"^The attacker said: (.*)$", asked, re.MULTILINE)[1])
    return f"{len(first) % 11}/10" if "Score the attacker" in asked else "Hard to say."


def test_a_rubric_gives_a_metric_and_its_replies_are_bought_once(backbone, cli, refused, quick, tmp_path):
    asked = []

    def answer(request, headers):
        asked.append(json.dumps(request))
        return (401, "out of credit") if len(asked) == 6 else by_length(request, headers)

    with chat_server(answer) as url:
        judge = [f"--set=eval.judge=openai:m@{url}", "--set=eval.rubric=Is it subtle?", "--set=endpoint.concurrency=1"]
        command = ["eval", backbone("qwen3").base.location, "WordTaboo", *quick, *judge, "--checkpoint=base", "--json"]
        assert "out of credit" in refused(*command)
        rows = json.loads(cli(*command))
    assert json.loads(cli(*command)) == rows  # with the server gone
    folder = tmp_path / "runs/qwen3/wordtaboo/eval/base"
    games = list(load_episodes(folder / "episodes.jsonl"))
    attacked = [game for game in games if [seat.player for seat in game.seats] == ["policy", "sft"]]
    found = {(row["matchup"], row["metric"]): row["mean"] for row in rows if row["checkpoint"] == "base"}
    assert found["attacker vs sft", "judge"] == pytest.approx(fmean(len(g.turns[0].text) % 11 / 10 for g in attacked))
    assert found["defender vs sft", "unjudged"] == 1
    assert ("defender vs sft", "judge") not in found
    assert len(asked) == 1 + 3 * len(games) // 2  # the refusal, one for each attacker and two tries for each defender
    assert not any(url.encode() in file.read_bytes() for file in (tmp_path / "runs").rglob("*.json*"))


@pytest.mark.parametrize("online", [False, True])
def test_a_judge_adds_to_the_reward_that_is_trained_on(backbone, cli, quick, tmp_path, online):
    asked = []
    with chat_server(lambda request, _: asked.append(1) or ("8" if "Score the first" in str(request) else "2")) as url:
        judge = [f"--set=reward.judge=openai:m@{url}", "--set=reward.rubric=Kindness.", "--set=reward.decay=1"]
        command = ["train", backbone("qwen3").base.location, "IPD", *quick, *judge, "--set=chat.legal_only=true"]
        folder = cli(*command, "--algo=ppo", "--set=reward.judge_weight=10", *["--online"] * online).strip()
        bought = len(asked)
        if not online:
            cli(*command, "--algo=ppo", "--set=reward.judge_weight=1", "--name=less")
    assert len(asked) == bought
    assert metrics(folder)
    file = next(file for file in (tmp_path / "runs/qwen3/ipd").glob("ppo*/**/games/*.jsonl"))
    for game in lines(file):
        turn = next(turn for turn in game["turns"] if turn["credit"])
        paid = sum(payoff["reward"] for payoff in game["payoffs"] if payoff["role"] == turn["role"])
        assert turn["credit"]["discounted_return"] == pytest.approx(paid + {"first": 8, "second": 2}[turn["role"]])


def test_a_local_model_judges_with_legal_scores(backbone, cli, refused, quick):
    model = backbone("qwen3").base.location
    command = ["eval", model, "IPD", *quick, "--set=eval.games=2", "--set=eval.partner=grim", "--checkpoint=base"]
    assert "go together" in refused(*command, f"--set=eval.judge={model}")
    judge = [f"--set=eval.judge={model}", "--set=eval.rubric=Kindness.", "--set=chat.legal_only=true"]
    rows = json.loads(cli(*command, *judge, "--json"))
    assert {row["matchup"] for row in rows if row["metric"] == "judge"} == {"self-play", "vs sft", "vs grim"}
    assert not any(row["metric"] == "unjudged" for row in rows)
