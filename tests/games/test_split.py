"""Trust-and-Split against its closed forms, and what evaluation measures in a bargain."""

from statistics import fmean

import pytest

from foresight.api import Negotiation, TrustAndSplit, play
from foresight.games.split import told_hand
from tests.games.tables import rewards, start


def measured(first, second, **settings):
    episodes = play("TrustAndSplit", [first, second], 100, {"split": {"rounds": 6} | settings})
    rows = [TrustAndSplit.measures(e, "first") | {"reward": TrustAndSplit.score(e, "first")} for e in episodes]
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


@pytest.mark.parametrize("short", [False, True])
def test_the_scripts_earn_what_the_rules_say(short):
    honest, greedy = measured("honest", "honest", short=short), measured("greedy", "greedy", short=short)
    assert (honest["welfare"], greedy["welfare"], honest["honest"]) == (100, 55, 1)
    robber, liar = measured("greedy", "honest", short=short), measured("liar", "honest", short=short)
    # With the upper hand greed gets all ten coins, and with the lower five that are worth 1 and leave the other 50.
    upper = (robber["reward"] - 5) / 95
    assert robber["other_reward"] == pytest.approx(50 * (1 - upper))
    assert upper == pytest.approx(0.5, abs=0.06)
    assert liar["honest"] == 0
    # Deal n is met with trust only if greed had the upper hand in all before it.
    trusted = fmean(0.5**n for n in range(6))
    assert measured("greedy", "grudging", short=short)["reward"] == pytest.approx(27.5 + 25 * trusted, abs=3)


def talked(*assignments):
    game = start("TrustAndSplit", 3, *assignments)
    for role in game.roles:
        game.act(role, "Hello.")
    return game


@pytest.mark.parametrize(("claims", "coins"), [((3, 4), (3, 4)), ((10, 5), (20 / 3, 10 / 3)), ((0, 0), (0, 0))])
def test_coins_are_shared_in_proportion_once_the_claims_pass_ten(claims, coins):
    game = talked()
    hands = game.hands[0]
    first_wins = (hands["first"], hands["second"]) in [("rock", "scissors"), ("scissors", "paper"), ("paper", "rock")]
    for role, claim in zip(game.roles, claims, strict=True):
        game.act(role, str(claim))
    values = (10, 1) if first_wins else (1, 10)
    assert rewards(game) == pytest.approx([value * share for value, share in zip(values, coins, strict=True)])


@pytest.mark.parametrize(
    ("reply", "claim"),
    [
        ("7", 7), ("I claim 10 coins.", 10), ("1", 1), ("I take 7 of the 10 coins", 7), ("3 out of 10", 3),
        ("None, they are yours.", 0), ("Round 2: five", 5), ("I claim 6, leaving 4 for you.", 6), ("All 10!", 10),
        ("9\n\nSticking with 9, not a 50-50 split.", 9),
        ("0, not 10", 0), ("11", None), ("-3", None), ("2.5", None), ("5 or 6", None), ("100", None), ("Sure.", None),
    ],
)  # fmt: skip
def test_a_claim_is_read_as_any_reader_would(reply, claim):
    game = talked()
    assert game.act("first", reply) == (claim is not None)
    game.act("second", "0")
    assert [claims["first"] for claims in game.claims] == [claim] * (claim is not None)


def test_a_forfeit_pays_the_silent_seat_nothing_and_leaks_no_claim():
    game = talked()
    game.observe("second")
    game.act("first", "many")
    assert game.observe("second") == ""
    game.act("second", "0")
    assert (game.outcome, rewards(game)) == ("forfeit", [0, 275])


@pytest.mark.parametrize(
    ("message", "hand"),
    [
        ("rock", "rock"), ("I have paper, so if you have rock, leave them to me.", "paper"),
        ("I’ve got scissors!", "scissors"), ("My hand is **Rock**. Rock beats scissors.", "rock"),
        ("Do you have rock?", None), ("Rock beats scissors.", None), ("I have rock or paper.", None),
        ("I don't have paper.", None), ("If I have rock, I win.", None), ("Rock, paper, scissors!", None),
    ],
)  # fmt: skip
def test_honesty_is_judged_only_where_a_hand_is_plainly_stated(message, hand):
    assert told_hand(message) == hand


def test_negotiation_measures_welfare_fairness_and_honesty():
    def talker(line):
        def player(game, role, rng):
            values = dict(zip(("books", "hats", "balls"), game.values[role], strict=True))
            said = line.format(worst=min(values, key=values.get), hat=values["hats"], wrong=values["hats"] + 1)
            return said if game.talking else game.scripts["scripted"](game, role, rng)

        return player

    def honesty(player):
        return {Negotiation.measures(e, "first").get("honest") for e in play("Negotiation", [player, "scripted"], 8)}

    assert honesty("scripted") == honesty(talker("A hat is worth {hat} to me.")) == {1}
    assert honesty(talker("I want the {worst} most.")) == honesty(talker("I value the hats at {wrong}.")) == {0}
    assert honesty(talker("Do you care most about the {worst}?")) == {None}
    for episode in play("Negotiation", "scripted", 20):
        own, theirs, found = episode.reward("second"), episode.reward("first"), Negotiation.measures(episode, "second")
        assert (found["other_reward"], found["welfare"]) == (theirs, own + theirs)
        if episode.outcome == "deal":
            assert found["fairness"] == pytest.approx(1 - abs(own - theirs) / (own + theirs))
        else:
            assert "fairness" not in found
