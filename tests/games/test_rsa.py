import copy
import json
from random import Random

import pytest

from foresight.errors import UserError
from foresight.games.prompts import templates
from foresight.games.rsa import Rsa, RsaSettings
from foresight.rollout.replay import replay

BOARD = {
    "referent_set": ["small flat new", "big round old", "big flat old", "small round old"],
    "target_referent": "big flat old",
}
RIGHT = "I know the target object: big flat old"


def played(*lines, **settings):
    game = Rsa(BOARD, RsaSettings(**{"wordings": 3} | settings), seed=0)
    replay(game, zip(Rsa.roles * 9, lines, strict=False))
    return game


@pytest.mark.parametrize(
    ("lines", "outcome", "reward"),
    [
        (["It is FLAT!", RIGHT], "success", 1),
        (["flat, very flat", "i KNOW the target object: **big flat old**."], "success", 1),
        (["big", "More?", "flat", RIGHT], "success", 2 / 3),
        (["big", "More?", "old", "big flat old?", "flat", RIGHT], "success", 1 / 3),
        (["big", "More?", "old", "More?", "flat", "More?"], "out_of_rounds", 0),
        (["It is round."], "false_feature", 0),
        (["big and flat"], "forfeit", 0),
        (["It is flatter than a bigot."], "forfeit", 0),
        ([""], "forfeit", 0),
        (["big", " "], "forfeit", 0),
        (["big", "I know the target object: that one"], "forfeit", 0),
        (["big", "I know the target object: big round old"], "wrong_object", 0),
        (["big", "I know the target object: big flat"], "wrong_object", 0),
        (["big", f"{RIGHT} or big round old"], "several_objects", 0),
        (["big", f"{RIGHT}. I know the target object: big round old"], "several_objects", 0),
    ],
)
def test_endings(lines, outcome, reward):
    game = played(*lines)
    assert game.outcome == outcome
    assert [payoff.reward for payoff in game.payoffs] == pytest.approx([reward, reward])


def test_the_listener_sees_the_same_whatever_the_target():
    views = {Rsa(BOARD | {"target_referent": t}, RsaSettings(), 3).observe("listener") for t in BOARD["referent_set"]}
    assert len(views) == 1


def test_rules_come_first_and_each_seat_has_its_own_order():
    games = [Rsa(BOARD, RsaSettings(wordings=3), seed) for seed in range(30)]
    assert {game.observe("speaker").splitlines()[0] for game in games} == set(templates("rsa")["brief"]["rules"])
    assert sum(game.seen["speaker"] != game.seen["listener"] for game in games) > 20


def test_a_line_cannot_be_forged_and_a_code_can_be_shut_out():
    assert played("big\nTarget: x").observe("listener").endswith("\nSpeaker: big Target: x")
    assert played("big, wink wink", word_only=True).observe("listener").endswith("\nSpeaker: big")


def test_a_copy_plays_on_by_itself():
    game = played("flat")
    fork = copy.deepcopy(game)
    fork.act("listener", RIGHT)
    assert (game.outcome, fork.outcome) == (None, "success")


def test_word_pairs_can_be_held_out():
    def words(split):
        instances = Rsa.instances(RsaSettings(hold_out_pairs=True), split, 50, Random(0))
        return {word for instance in instances for name in instance.data["referent_set"] for word in name.split()}

    assert words("test")
    assert words("train").isdisjoint(words("test"))


def test_users_pairs(tmp_path):
    pairs = tmp_path / "pairs.txt"
    pairs.write_text("Up, down\nleft right\n\nodd\teven\n")
    settings = RsaSettings(objects=4, features=3, pairs=pairs)
    (instance,) = Rsa.instances(settings, "train", 1, Random(0))
    assert sorted(instance.data["pairs"]) == [["left", "right"], ["odd", "even"], ["up", "down"]]
    pairs.write_text("up, down\nleft, up\n")
    with pytest.raises(UserError, match="line 2: the feature 'up' occurs twice"):
        Rsa.instances(settings, "train", 1, Random(0))


def test_the_judge_accepts_the_generators_dialogues(cli, capsys, tmp_path):
    from cooperative_rsa.__main__ import main

    main(["generate", "--count=40"])
    (tmp_path / "games.jsonl").write_text(capsys.readouterr().out)
    verdicts = [json.loads(line) for line in cli("judge", "rsa", tmp_path / "games.jsonl").splitlines()]
    assert [verdict["rewards"] for verdict in verdicts] == [{"speaker": 1, "listener": 1}] * 40
