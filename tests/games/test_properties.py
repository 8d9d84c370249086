"""What holds for every game, whatever is said."""

import signal
from contextlib import contextmanager
from random import Random

import pytest

from foresight.games import BUILT_IN
from foresight.games.listed import random_legal
from foresight.models.reasoning import strip_reasoning
from foresight.rollout.replay import replay
from tests.games.tables import play_all, scripted, task_of

SPECS = [
    *(game.name for game in BUILT_IN),
    "debate",
    "examples/nim.py:Nim",
    "pettingzoo:tictactoe",
    "openspiel:kuhn_poker",
]
_SMALL = ("gamabench.rounds=2", "matrix.rounds=3")
_SCRAPS = [
    *" \n\t\0\"'{}[]:,.-_*@\\/09", "", "e\u0301", "\u202e", "ß", "İ", "٣", "²", "😀", "1e999", "-0", "9" * 5000, "null",
    "yes", "vote", "<think>", "</think>", "<EOS>", "I know the word! It is ", "I know the target object: ", "3 books",
]  # fmt: skip


def _legal(ask):
    return scripted(ask) if ask.game.scripts else random_legal(ask.game, ask.role, Random(ask.seed)) or "Yes, 5."


def _mostly_legal(ask):
    """So that the garbled replies also come late in a game."""
    rng, text = Random(ask.seed), _legal(ask)
    for _ in range(rng.randint(1, 4) if rng.random() < 0.25 else 0):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice(_SCRAPS) + text[start + rng.choice([0, 1, 5, 999]) :]
    assert len(ask.game.history) < 2000
    return text


@pytest.mark.parametrize("spec", SPECS)
def test_any_text_is_a_move_or_a_counted_invalid_reply_and_the_game_ends(spec):
    task = task_of(spec, *_SMALL)
    for episode in play_all(spec, _mostly_legal, 25, *_SMALL):
        game = task.start(episode.instance, episode.seed)
        assert replay(game, [(turn.role, turn.text) for turn in episode.turns]) == episode.turns
        assert (game.outcome, game.payoffs, game.to_move()) == (episode.outcome, episode.payoffs, ())
        assert episode.outcome != "forfeit" or any(turn.invalid for turn in episode.turns)
        rewards = [episode.reward(role) for role in game.players]
        both_forfeit = sum(turn.invalid for turn in episode.turns) == 2  # and then both get the worst
        assert not game.zero_sum or both_forfeit or sum(rewards) == pytest.approx(0)
        assert not game.cooperative or len(set(rewards)) == 1


@contextmanager
def _at_most(cpu_seconds):
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("A pattern takes more than linear time."))
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("spec", SPECS)
def test_no_reply_takes_more_than_linear_time(spec):
    """Each piece of each kind of move is repeated to 100,000 characters: billions of steps, if it were quadratic."""
    task, (episode,) = task_of(spec, *_SMALL), play_all(spec, _legal, 1, *_SMALL)
    history, rng = [(turn.role, turn.text) for turn in episode.turns], Random(0)
    for index in {0, 1 % len(history), len(history) // 2, len(history) - 2, len(history) - 1} - {-1}:
        role, text = history[index]
        cuts = sorted({0, len(text), *(i + 1 for i, char in enumerate(text) if char in ':{["')})[:5]
        for cut in cuts:
            for piece in (text[:cut] or "a", rng.choice(' 1"{[.-_@')):
                game, long = task.start(episode.instance, episode.seed), text[:cut] + piece * (100_000 // len(piece))
                replay(game, history[:index])
                with _at_most(cpu_seconds=5):
                    game.act(role, strip_reasoning(long))
