"""The reciprocity term and the sibling baseline, on cases that are worked by hand."""

import json

import pytest

from foresight.algorithms.lookahead import SiblingBaseline
from foresight.algorithms.reciprocity import ReciprocityTerm
from foresight.algorithms.sample import Sample
from foresight.algorithms.team import TeamBaseline
from foresight.api import GroupBaseline
from foresight.config.schema import Config
from tests.runs import distance, lines, metrics


def dialogue(name, *turns, simultaneous=False):
    """Each turn is (role, round, text, return, weight), and nothing is discounted."""
    made = []
    for index, (role, number, text, value, weight) in enumerate(turns):
        facts = name, "game", "group", role, index, number, simultaneous, text, 0.0, 1.0, value, weight
        made.append(Sample(*facts, span=None, sampled=None, reference=None, dialogue=made))
    return made


def test_reciprocity_ties_a_turns_effect_on_the_other_to_its_own_past():
    def game(name, first, second):
        pays = {"a": first, "b": second}
        turns = [(role, n + 1, "", sum(pays[role][n:]), 1) for n in range(3) for role in pays]
        return dialogue(name, *turns, simultaneous=True)

    games = [game("x", [4, 2, 0], [0, 6, 2]), game("y", [0, 0, 0], [2, 0, 8])]
    terms = ReciprocityTerm(Config(), None).terms(games)
    # In x, a's surpluses are 2, 1, 0 and b's are -1, 3, -3. In y each is the opposite, which leaves the products.
    assert [[terms[turn] for turn in turns] for turns in games] == [[0, 0, 2 * 3, -1 * 1, 3 * -3, 2 * 0]] * 2


def test_the_team_baseline_is_the_group_baseline_of_the_summed_rewards():
    def advantages(kind, games):
        turns = [[(role, 1, "", value, 1) for role, value in zip("ab", game, strict=True)] for game in games]
        return kind(Config(), None).advantages([turn for n, own in enumerate(turns) for turn in dialogue(n, *own)])

    summed = advantages(GroupBaseline, [(5, 5), (3, 3), (8, 8)])
    assert advantages(TeamBaseline, [(1, 4), (3, 0), (6, 2)]) == pytest.approx(summed)


def test_siblings_are_compared_with_each_other_and_lend_their_mean_to_the_turn_before():
    trunk = dialogue("t", ("s", 1, "a", 1.0, 1), ("s", 2, "x", 1.0, 1))
    early = dialogue("t+0", ("s", 1, "b", 0.2, 1))
    late = [
        dialogue(f"t+1.{text}", ("s", 1, "a", value, 0), ("s", 2, text, value, 1))
        for text, value in [("y", 0.0), ("z", 0.5)]
    ]
    samples = [*trunk, *early, *late[0], *late[1]]
    found = dict(zip(samples, SiblingBaseline(Config(), None).advantages(samples), strict=True))
    assert [found[turns[1]] for turns in (trunk, *late)] == pytest.approx([1 - 0.25, 0 - 0.75, 0.5 - 0.5])
    assert [found[trunk[0]], found[early[0]]] == pytest.approx([0.5 - 0.2, 0.2 - 0.5])


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.slow
def test_lookahead_trains_on_each_sibling_once_and_counts_its_tokens(cli, quick, tmp_path, online):
    flags = ["--algo=lookahead", "--set=chat.legal_only=true", "--set=online.steps=1", *["--online"] * online]
    folder = tmp_path / cli("train", "tiny", "IPD", *quick, *flags, "--set=play.scripted_share=1").strip()
    games = lines(next(folder.rglob("games/*.jsonl")))
    trunks = {game["id"]: game for game in games if "+" not in game["id"]}
    assert len(games) == len(trunks) * (1 + 3 * 3)  # three siblings in each of three rounds
    for game in (game for game in games if "+" in game["id"]):
        trunk, _, place = game["id"].partition("+")
        fork, learner = int(place.split(".")[0]), next(seat["role"] for seat in game["seats"] if seat["learner"])
        assert [t["text"] for t in game["turns"][:fork]] == [t["text"] for t in trunks[trunk]["turns"][:fork]]
        trained = [n for n, turn in enumerate(game["turns"]) if turn["credit"]]
        assert trained == [n for n, turn in enumerate(game["turns"]) if turn["role"] == learner and n >= fork]
    step = metrics(folder)[0]
    assert step["sampler_gap"] < 1e-4
    if online:
        generated = sum(len(turn["tokens"]["reply"]) for game in games for turn in game["turns"] if turn["credit"])
        assert step["generated_tokens"] == generated


@pytest.mark.slow
def test_a_best_response_can_start_from_sft_and_its_earnings_are_reported(cli, quick, tmp_path):
    command, run = ["tiny", "TrustAndSplit", *quick], tmp_path / "runs/tiny/trustandsplit"
    cli("train", *command, "--algo=reciprocity", "--set=train.learning_rate=0.01")
    frozen = ["--set=eval.exploit_from=sft", "--set=train.learning_rate=0"]
    rows = json.loads(cli("eval", *command, "--checkpoint=reciprocity", "--exploit", *frozen, "--json"))
    response = run / "exploit/reciprocity/exploiter"
    assert distance(response, run / "sft") == 0 < distance(response, run / "reciprocity")
    games = lines(run / "exploit/reciprocity/episodes.jsonl")
    paid = [payoff["reward"] for game in games for payoff in game["payoffs"] if payoff["role"] == "first"]
    assert [row["mean"] for row in rows if row["metric"] == "best_response"] == [pytest.approx(sum(paid) / len(paid))]
