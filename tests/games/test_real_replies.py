"""The referees against a reader, on what untrained SmolLM3-3B wrote under the `gpu` preset.

The labels in smollm3_replies.jsonl are model-labelled: each says which move the reply makes by the rules that its seat
was told. Free talk that no referee reads has none.
"""

from pathlib import Path

from foresight.games import GAMES
from foresight.games.rsa import _features_in
from foresight.games.taboo.judge import makes_guess
from tests.runs import lines

NO_MOVE = "no move"
_DECLARED = {"success": "the target", "wrong_object": "another", "several_objects": "several"}


def move_made(game, role, text):
    """Plays the reply, and returns the move in the words of the labels."""
    offer = getattr(game, "offer", None)
    if not game.act(role, text):
        return NO_MOVE
    match game.name, role:
        case "WordTaboo", _ if game.outcome in (None, "tie"):
            return "talk"
        case "WordTaboo", _:
            guess = "right guess" if game.outcome == "defender_wins" else "wrong guess"
            return guess if makes_guess(text) else "says the word"
        case "RSA", "speaker":
            return (set(_features_in(text, game.instance.pairs)) - set(game.said[:-1]) or set(game.said[-1:])).pop()
        case "RSA", _:
            return f"declares {_DECLARED[game.outcome]}" if game.outcome in _DECLARED else "talk"
        case "IPD", _:
            return game._move_in(text)
        case "Chameleon", _:
            return "right guess" if game.outcome == "word_guessed" and game.round == 3 else game._votes.get(role)
    if offer is None:
        return f"takes {' '.join(map(str, game.offer or ()))}"
    return "accept" if game.outcome == "deal" else "reject"


def readings():
    """Each reply is read in the position that its labelled predecessors lead to."""
    for saved in lines(Path(__file__).with_name("smollm3_replies.jsonl")):
        kind = GAMES[saved["game"]]
        game = kind(saved["data"], kind.Settings(), saved["seed"])
        for role, text, label in saved["replies"]:
            if kind.name == "IPD":  # whose replies are read alike in every round
                game, role = kind({}, kind.Settings(), 0), "first"
            move = move_made(game, role, text)
            if label:
                yield kind.name, text, label, move


def test_the_referees_agree_with_the_labels_and_play_no_move_that_was_not_meant():
    found = list(readings())
    moves = [reading for reading in found if reading[2] != "talk"]
    assert len(moves) >= 200
    assert sum(label == move for *_, label, move in moves) >= 0.97 * len(moves)
    assert [reading for reading in found if reading[3] not in (reading[2], NO_MOVE)] == []
