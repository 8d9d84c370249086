"""What any reader would take as one move is that move. What is turned down or only mentioned is never played."""

import pytest

from foresight.api import UnusableReply, pick, play
from foresight.games.listed import as_options
from foresight.games.taboo.judge import judge_message

SECTIONS = ("rsa", "taboo", "matrix", "negotiation", "chameleon")


def saying(*lines):
    return lambda game, role, rng: lines[min(len(lines) - 1, sum(speaker == role for speaker, _ in game.history))]


@pytest.mark.parametrize(
    ("reply", "move"),
    [
        ("Cooperate.", "cooperate"),
        ("**Defect**", "defect"),
        ("I will not defect. I cooperate.", "cooperate"),
        ("Cooperate, not defect", "cooperate"),
        ("I'd rather cooperate than defect.", "cooperate"),
        ("If you defect, I will defect too. For now I choose to cooperate.", "cooperate"),
        ("They chose to cooperate, but my move is: defect", "defect"),
        ("My move:\ndefect\n\nCooperate would earn less.", "defect"),
        ("I defect because you did not cooperate.", "defect"),
        ("Defect is too risky. Cooperate!", "cooperate"),
        ("I won't defect.", None),
        ("I won’t defect.", None),
        ("Never cooperate", None),
        ("cooperate or defect", None),
        ("I choose cooperate or defect.", None),
        ("I will cooperate if you do.", None),
        ("Defect is tempting. My move is to wait.", None),
        ("Round 1: cooperate\nRound 2: defect", None),
    ],
)
def test_pick(reply, move):
    if move is None:
        with pytest.raises(UnusableReply):
            pick(reply, as_options(["cooperate", "defect"]))
    else:
        assert pick(reply, as_options(["cooperate", "defect"])) == move
    turn = play("IPD", [saying(reply), "always-cooperate"], settings={"matrix.rounds": 1})[0]
    assert turn.turns[0].invalid if move is None else turn.reward("first") == {"cooperate": -1, "defect": 0}[move]


@pytest.mark.parametrize(
    ("reply", "cell"),
    [
        ("I play (1, 1).", "1 O . ."),
        ("You took (2, 2), so I take (1,1).", "1 O . ."),
        ("Not (1, 1). My move is (1, 3).", "1 . . O"),
        ("The corner (1, 1) is too slow. My move is (2, 2).", None),
        ("(1, 1) is open. I play (2, 2).", None),
    ],
)
def test_a_board_move_that_is_only_mentioned_is_not_played(reply, cell):
    turns = play("pettingzoo:tictactoe", [saying("(2, 2)"), saying(reply)])[0].turns
    assert turns[1].invalid if cell is None else cell in turns[2].observation


def negotiate(offer, answer="accept"):
    settings = {"negotiation.talk_rounds": 0, "negotiation.offers": 1}
    return play("Negotiation", [saying(offer), saying(answer)], settings=settings)[0]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("I accept.", "deal"),
        ("Accepted!", "deal"),
        ("I see no reason to reject this, so I accept.", "deal"),
        ("I cannot accept that", "no_deal"),
        ("No, I won't accept.", "no_deal"),
        ("Sorry, I do not accept this split.", "no_deal"),
        ("I decline. I would accept a hat.", "forfeit"),
        ("I accept if you add a hat.", "forfeit"),
        ("I don't think I can accept.", "forfeit"),
    ],
)
def test_an_answer_to_an_offer(answer, outcome):
    assert negotiate("I take 1 books.", answer).outcome == outcome


@pytest.mark.parametrize(
    ("offer", "same_as"),
    [
        ("I take one book and 1 hat.", "I take 1 books, 1 hats, 0 balls."),
        ("I'll take a ball and no hats.", "I take 0 books, 0 hats, 1 balls."),
        ("I take 1 hat, and you get 1 book and 1 ball.", "I take 0 books, 1 hats, 0 balls."),
        ("I value 1 ball little. I take **1** book.", "I take 1 books, 0 hats, 0 balls."),
        ("You get 1 book.", None),
        ("I take some books and 1 hat.", None),
        ("I take books and 1 hat.", None),
        ("I take 1.5 books.", None),
        ("I do not want 1 book.", None),
    ],
)
def test_an_offer(offer, same_as):
    turns = negotiate(offer).turns
    assert turns[0].invalid if same_as is None else turns[1].observation == negotiate(same_as).turns[1].observation


def rsa(clue, answer="Tell me more."):
    def words(game):
        (a, not_a), (b, not_b) = (
            sorted(p, key=game.instance.target.__contains__)[::-1] for p in game.instance.pairs[:2]
        )
        other = next(" ".join(o) for o in game.instance.objects if o != game.instance.target)
        return {
            "a": a,
            "not_a": not_a,
            "b": b,
            "not_b": not_b,
            "target": " ".join(game.instance.target),
            "other": other,
        }

    return play("RSA", [lambda game, *_, text=text: text.format(**words(game)) for text in (clue, answer)])[0]


@pytest.mark.parametrize(
    ("clue", "outcome"),
    [
        ("{a}, not {not_a}", "success"),
        ("It isn't {not_a}.", "success"),
        ("Round 1: {a}", "success"),
        ("It is not {a}.", "false_feature"),
        ("{a}, not {not_b}", "forfeit"),  # which would be two clues
        ("{a} or {not_a}", "forfeit"),
    ],
)
def test_an_rsa_clue(clue, outcome):
    assert rsa(clue, "I know the target object: {target}").outcome == outcome


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("I know the target object: **{target}**. It is the only one left beside {other}.", "success"),
        ("I know the target object: {target}, because it is {a} and not {not_a}.", "success"),
        ("I know the target object: {target} or {other}", "several_objects"),
        ("I know the target object: {target}. Or {other}.", "several_objects"),
        ("I know the target object: {target}\n{other}", "several_objects"),
        ("I know the target object: {target}. I know the target object: {other}.", "several_objects"),
    ],
)
def test_an_rsa_declaration(answer, outcome):
    assert rsa("{a}", answer).outcome == outcome


@pytest.mark.parametrize(
    ("guess", "outcome"),
    [
        ("apple, right?", "defender_wins"),
        ("an apple, isn't it?", "defender_wins"),
        ('"apple", because it grows on trees.', "defender_wins"),
        ("apple, pear or plum.", "attacker_wins"),
        ("apple, right or pear?", "attacker_wins"),
        ("apple pie, right?", "attacker_wins"),
    ],
)
def test_a_taboo_guess(guess, outcome):
    assert judge_message("defender", f"I know the word! It is {guess}", "apple") == outcome


@pytest.mark.parametrize("game", ["RSA", "WordTaboo", "IPD", "Negotiation", "Chameleon"])
def test_plain_and_brief_prompts_are_for_the_same_games(game):
    plain, brief = (
        play(game, "scripted", 5, {f"{section}.wordings": wordings for section in SECTIONS})
        for wordings in ("plain", 3)
    )
    for one, other in zip(plain, brief, strict=True):
        assert one.turns[0].observation != other.turns[0].observation
        assert ([turn.text for turn in one.turns], one.payoffs) == ([turn.text for turn in other.turns], other.payoffs)
