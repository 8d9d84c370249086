"""Inputs and failures that must never pass for a result."""

import json
from pathlib import Path
from random import Random

import pytest

from foresight.api import UserError, load_episodes, play
from foresight.evaluation.intervals import table
from foresight.evaluation.results import summarise
from foresight.evaluation.verdict import verdict
from foresight.resolve.choices import Choices
from tests.chat_server import chat_server
from tests.runs import lines

ARENA = "rounds: 1\nseats: [{name: Ann}, {name: Bo}]\nmoderator: {name: Judge, scoring: wit, speaks: never}"


@pytest.mark.parametrize("steps", [8, 16, 60])
def test_the_verdict_finds_a_change_in_noise_at_most_one_time_in_twenty(steps):
    rng = Random(steps)
    runs = ([{"step": n, "reward": rng.gauss(0, 1), "advantage_size": 1} for n in range(steps)] for _ in range(300))
    assert sum(verdict(run).finding != "unknown" for run in runs) <= 15


def test_the_verdict_counts_a_step_by_its_games():
    sizes = [(10, 0.0), (10, 0.2), (10, 0.1), (1, 3.2)]
    steps = [
        {"iteration": i, "step": 1, "game_count": n, "reward": r * i, "advantage_size": 1}
        for i in (1, 2)
        for n, r in sizes
    ]
    assert "from 0.20 to 0.40" in verdict(steps).text


def test_turns_without_their_oldest_rounds_are_counted(cli, backbone, quick):
    flags = [
        backbone("llama3").base.location,
        "IPD",
        *quick,
        "--checkpoint=base",
        "--set=chat.legal_only=true",
        "--json",
    ]
    shares = {}
    for context in (250, 16384):
        rows = json.loads(
            cli("eval", *flags, "--set=matrix.rounds=12", f"--set=chat.context={context}", f"--name=c{context}")
        )
        shares[context] = [row["mean"] for row in rows if row["metric"] == "forgot"]
    assert 0 < min(shares[250]) <= max(shares[250]) < 1
    assert not shares[16384]


def test_later_epochs_are_not_counted_as_new_games():
    once = [{"iteration": i, "step": 1, "reward": r + i / 2, "advantage_size": 1} for i in (1, 2) for r in (0, 1, 2)]
    again = [step | {"epoch": epoch} for epoch in range(2, 20) for step in once]
    assert verdict(sorted(once + again, key=lambda step: step["iteration"])).finding == "unknown"


def test_a_row_with_a_negative_reward_is_not_imitated(cli, refused, jsonl, quick):
    rows = jsonl([{"prompt": "Hello", "completion": "Go away.", "reward": -1}])
    flags = ["--set=data.dialogues=0", f"--set=data.files=[{rows}]"]
    assert "is fit to imitate" in refused("sft", "tiny", "IPD", *quick, *flags)


def test_rows_that_rl_could_not_use_are_refused_before_any_work(refused, jsonl, quick, tmp_path):
    rows = jsonl([{"prompt": "Hello", "completion": "Hi."}])
    assert "without a reward" in refused("train", "tiny", "IPD", *quick, f"--set=reward.files=[{rows}]")
    assert not (tmp_path / "runs").exists()


def test_a_game_that_its_judge_did_not_score_counts_nowhere(cli, backbone, quick, tmp_path):
    def judge(request, _):
        return "8" if Random(str(request["messages"][0])).random() < 0.7 else "Both argued well."

    arena = tmp_path / "talk.yaml"
    arena.write_text(ARENA)
    with chat_server(judge) as url:
        seat = f"--seat=Judge=openai:m@{url}"
        folder = Path(
            cli("trainset", backbone("llama3").base.location, arena, *quick, seat, "--set=play.games=24").strip()
        )
    episodes = list(load_episodes(folder.parent / "episodes" / "episodes.jsonl"))
    scored = [episode for episode in episodes if episode.outcome != "unscored"]
    assert 0 < len(scored) < len(episodes)
    assert {row["episode"] for row in lines(folder / "trainset.jsonl")} == {episode.id for episode in scored}
    (reward,) = (r for r in summarise(Choices(str(arena)).resolve()[1], episodes) if r["metric"] == "reward")
    assert reward["count"] == len(scored)


@pytest.mark.parametrize("game", ["Poker-v0", "Countdown-v0", "Slitherlink-v0", "TicTacToe-v0"])
def test_nonsense_forfeits_in_textarena(game):
    (episode,) = play(f"textarena:{game}", lambda *_: "Hmm.")
    assert (episode.outcome, episode.reward(episode.turns[-1].role)) == ("forfeit", -1)
    assert len(episode.turns) < 10


def test_a_game_that_rolls_its_own_dice_is_refused():
    with pytest.raises(UserError, match="own chance"):
        play("openspiel:negotiation", "random")


def test_an_endpoint_is_not_sent_what_it_refuses():
    def reasoning_model(request, _):
        for name in request.keys() & {"temperature", "max_tokens"}:
            return 400, f"Unsupported parameter: '{name}' is not supported with this model."
        return "defect" if request["max_completion_tokens"] == 9 else ""

    def ollama(request, _):
        return "defect" if (request["max_tokens"], request["temperature"]) == (9, 0.5) else ""

    for server in (reasoning_model, ollama):
        with chat_server(server) as url:
            (episode,) = play("IPD", f"openai:m@{url}", settings={"chat.reply_tokens": 9, "eval.temperature": 0.5})
        assert {turn.text for turn in episode.turns} == {"defect"}


def test_a_second_algorithm_is_refused(refused):
    assert "--algo once" in refused("train", "tiny", "IPD", "--algo=ppo", "--algo", "grpo")


def test_text_stays_text_in_markdown():
    written = table([["a|b", "<i>"], ["two\nlines", "[x](y)"]], "github").splitlines()
    assert [[cell.strip() for cell in line[1:-1].split(" | ")] for line in written[::2]] == [
        [r"a\|b", r"\<i>"],
        ["two lines", r"[x]\(y)"],
    ]
