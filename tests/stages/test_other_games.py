import io
import json
import math
from pathlib import Path

import pytest
import yaml
from open_spiel.python.algorithms.exploitability import exploitability

from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.episode import Episode
from foresight.evaluation.exact import tabulate_policy
from foresight.io import read_models
from foresight.models.loading import Policy, load_chat, load_model
from foresight.models.scoring import Scorer
from foresight.models.source import find_source
from tests.chat_server import chat_server
from tests.games.tables import task_of
from tests.runs import run_sealed

EXAMPLES = Path(__file__).parents[2] / "examples"
LEGAL = "--set=chat.legal_only=true"


def steps(output):
    return [json.loads(line) for line in (Path(output.strip()) / "metrics.jsonl").read_text().splitlines()]


def episodes(output):
    return list(read_models(Episode, Path(output.strip()) / "episodes.jsonl"))


@pytest.mark.parametrize("task", ["Chameleon", "Negotiation", "pettingzoo:tictactoe", f"{EXAMPLES}/nim.py:Nim"])
@pytest.mark.slow
def test_online_fopo_and_evaluation(cli, quick, task):
    flags = [*quick, LEGAL, "--set=chat.reply_tokens=24", "--set=online.games=8", "--set=eval.cross_games=1"]
    found = steps(cli("train", "tiny", task, *flags, "--online"))
    assert any(step["foresight_size"] > 0 for step in found)
    assert all(step["sampler_gap"] < 1e-4 for step in found)
    assert "Cross-play" in cli("eval", "tiny", task, *flags)


def test_kuhn_poker_trains_and_its_policy_is_read_off_exactly(cli, quick):
    flags = ["tiny", "openspiel:kuhn_poker", *quick]
    run = Path(cli("train", *flags, "--online").strip()).parent
    policy, task = Policy(find_source(str(run / "base")), run / "sft"), task_of("openspiel:kuhn_poker")
    scorer = Scorer(load_model(policy, RuntimeSettings()), 1.0, 2048)
    table = tabulate_policy(task, task.name, load_chat(policy.base, ChatSettings()), scorer)
    rows = json.loads(cli("eval", *flags, "--checkpoint=sft", "--set=eval.exact=true", "--json"))
    assert [row["mean"] for row in rows if row["matchup"] == "exact"] == pytest.approx(
        [exploitability(table.game, table)]
    )
    assert table.action_probability_array.sum(1) == pytest.approx([1] * 12)
    played = [turn for e in episodes(cli("episodes", *flags)) for turn in e.turns if turn.tokens]
    assert any(turn.round == 1 and "So far: nothing" not in turn.observation for turn in played)
    for turn in played:
        card, moves = turn.observation.split("Your card: ")[1].split(".\n")[0].split(". So far: ")
        key = str(["jack", "queen", "king"].index(card)) + "".join(
            m[0].lower() for m in moves.split(", ") if m != "nothing"
        )
        chance = table.policy_for_key(key)[int(turn.text == "Bet")]
        assert chance == pytest.approx(math.exp(sum(turn.tokens.logprobs)), abs=1e-4)


def test_an_arena_without_a_teacher_skips_sft_and_learns_from_its_moderator(cli, quick, caplog):
    with chat_server(lambda request, _: str(len(str(request["messages"])) % 11)) as url:
        flags = ["tiny", "debate", *quick, f"--seat=moderator=openai:judge@{url}", "--set=train.baseline=branch"]
        flags += ["--set=play.games=4", "--set=train.branches=1"]
        folder = cli("train", *flags)
        assert "self-play" in cli("eval", *flags, "--checkpoint=fopo")
    assert "SFT is skipped" in caplog.text
    assert steps(folder)[0]["foresight_size"] > 0
    rows = (Path(folder.strip()).with_name("trainset") / "trainset.jsonl").read_text().splitlines()
    assert {json.loads(row)["role"] for row in rows} == {"Pro", "Con"}


def test_an_arena_without_rewards_plays_but_is_refused_for_rl(backbone, cli, refused, quick, tmp_path):
    path, model = tmp_path / "a+b.yaml", backbone("gemma2").base.location
    seats = [{"name": "Ann"}, {"name": "Bob", "player": backbone("qwen3").base.location}]
    path.write_text(yaml.safe_dump({"seats": seats, "rounds": 1, "moderator": {"ending": "Done?"}}))
    for flags in ([], ["--online"]):
        assert "add `scoring:" in refused("train", model, path, *quick, *flags)
    played = episodes(cli("episodes", model, path, *quick))
    assert [(seat.role, seat.learner) for seat in played[0].seats] == [("Ann", True), ("Bob", False)]
    assert any([turn.role for turn in episode.turns] == ["Ann", "Bob", "Moderator", "Moderator"] for episode in played)


def test_a_langchain_player(cli, quick):
    seat = f"--seat=second=langchain:{EXAMPLES}/langchain_player.py:player"
    for episode in episodes(cli("episodes", "tiny", "IPD", *quick, LEGAL, seat, "--set=play.scripted_share=0")):
        first, second = ([turn.text for turn in episode.turns_of(role)] for role in ("first", "second"))
        assert second == ["cooperate", *first[:-1]]


def test_a_person_is_asked_again_after_a_slip_and_can_go_on_later(cli, refused, quick, monkeypatch):
    flags = ["episodes", "tiny", "IPD", *quick, LEGAL, "--seat=first=human", "--set=matrix.rounds=1"]
    flags += ["--set=play.games=2", "--set=runtime.parallel_games=1"]
    monkeypatch.setattr("sys.stdin", io.StringIO("defcet\nI DEFECT\n"))
    printed = refused(*flags)
    assert "Give exactly one of: cooperate; defect" in printed
    assert "input ended" in printed
    monkeypatch.setattr("sys.stdin", io.StringIO("cooperate\n"))
    assert [episode.turns[0].text for episode in episodes(cli(*flags))] == ["defect", "cooperate"]
    assert "Did you mean first?" in refused(*flags, "--seat=frist=human")


@pytest.mark.slow
def test_rllib_learns_to_defect():
    done = run_sealed(EXAMPLES / "rllib_ipd.py", "8")
    rewards = [float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("reward ")]
    assert rewards[-1] < rewards[0] - 0.1
