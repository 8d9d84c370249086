"""A trial play of a game: its instance, plan, replies and limits, and how a replay differs from it."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from random import Random
from typing import Any, NoReturn

from foresight.episode import Episode, Instance, Seat, Turn
from foresight.evaluation.check.faults import Broken, Hung, short
from foresight.games import FORFEIT, Game
from foresight.rollout.replay import episode_of

MOST_TURNS = 1000  # for each seat; no model's context holds a longer game
MOST_PIECES = 1000  # of one legal reply
MOST_SECONDS = 20.0  # of processor time, for one turn
ODD_TEXTS = (
    "", " ", "\n", "?!", "qwxz", "I am not sure.\nWhat are the rules?", "0", "-1", "1.5", "1 2", "1e999", "nan",
    "1000000", "9" * 5000, "²", "٣", "😀", "İß", "\0", "null", "{", "{}", "[]", '{"move": null}', "'\"", "\\", "(",
    ",", ":", "%s {0}",
)  # fmt: skip
RANDOM, NONSENSE, MIXED = "random", "nonsense", "mixed"  # a mixed player is random, with nonsense now and then
SCRIPT = "script "  # then its name


@dataclass(frozen=True)
class Plan:
    """A plan fixes a trial play: its instance, its seed, and who or what speaks."""

    instance: Instance
    seed: int
    players: Mapping[str, str]  # by role
    opening: Sequence[str] = ()  # the first replies, whoever is to move
    branches: bool = False  # if so, the last of them is nonsense


@dataclass
class Play:
    """A game under trial, with its turns so far."""

    plan: Plan
    game: Game[Any]
    turns: list[Turn] = field(default_factory=list)
    pending: tuple[str, str] | None = None  # the role and the reply that the game is judging
    strayed: set[str] = field(default_factory=set)  # seats whose nonsense was a move. No script expects such a past

    def example(self) -> str:
        said = [(turn.role, turn.text) for turn in self.turns] + ([self.pending] if self.pending else [])
        lines = ["..."] * (len(said) > 4) + [f"{role}: {short(text)}" for role, text in said[-4:]]
        return f"Instance {self.plan.instance.key}, seed {self.plan.seed}; {', '.join(lines) or 'before any reply'}."

    def episode(self) -> Episode:
        game, plan = self.game, self.plan
        seats = [Seat(role=role, player=plan.players[role], learner=True) for role in game.players]
        return episode_of(game, "check", plan.instance, plan.seed, seats, self.turns)

    def reward(self, role: str) -> float:
        return sum(payoff.reward for payoff in self.game.payoffs if payoff.role == role)

    @property
    def has_forfeit(self) -> bool:
        return self.game.outcome == FORFEIT or any(turn.invalid for turn in self.turns)


def who_moves(play: Play) -> list[str]:
    """Returns the roles that are to move, and raises Broken if the game can never end."""
    game = play.game
    if len(play.turns) >= MOST_TURNS * len(game.roles):
        raise Broken("endless", f"The game has not ended after {MOST_TURNS} turns for each seat.")
    movers = game.to_move()
    if not movers or not set(movers) <= set(game.roles):
        raise Broken("nobody_to_move", f"The game has no outcome, and `to_move` gives {short(movers)}.")
    return list(movers)


def legal_reply(game: Game[Any], role: str, rng: Random) -> str | None:
    """Returns None if the reply is free text."""
    pieces: tuple[str, ...] = ()
    while options := game.legal(role, pieces):
        pieces += (rng.choice(list(options)),)
        if not isinstance(pieces[-1], str):
            raise Broken("bad_legal", f"`legal` lists {short(pieces[-1])}, which is no string.")
        if len(pieces) > MOST_PIECES:
            raise Broken("bad_legal", "`legal` offers more after every piece, so that no reply is ever whole.")
    return "".join(pieces) if pieces else None


def garbled(text: str, rng: Random) -> str:
    """Half of the time a part of the move stays, which gets past a parser's first test."""
    start, odd = rng.randint(0, len(text)), rng.choice(ODD_TEXTS)
    return odd if rng.random() < 0.5 else text[:start] + odd + text[start + rng.choice([0, 1, len(text)]) :]


@contextmanager
def time_limit() -> Iterator[None]:
    """Only the main thread gets signals, so elsewhere there is no limit."""
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "setitimer"):
        yield
        return

    def interrupt(*_: object) -> NoReturn:
        raise Hung

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def first_difference(play: Play, again: Play, start: int) -> str | None:
    """Says how a replay departs from its original, from the turn `start` on, if it does."""
    for first, second in zip(play.turns[start:], again.turns[start:], strict=False):
        for name, value in first:
            if value != (other := getattr(second, name)):
                if name == "observation":  # the rules, which come first, are usually the same
                    value, other = _where_they_part(value, other)
                return f"The turn's `{name}` was {short(value)}, and then {short(other)}."
    if again.game.outcome or len(again.turns) >= len(play.turns):
        ends = [(len(p.turns), p.game.outcome, p.game.payoffs) for p in (play, again)]
        if ends[0] != ends[1]:
            told = [f"{p.game.outcome!r} with {[p.reward(role) for role in p.game.players]}" for p in (play, again)]
            return f"The outcome was {told[0]}, and then {told[1]}."
    return None


def _where_they_part(first: str, second: str) -> tuple[str, str]:
    same = next(n for n, (a, b) in enumerate(zip_longest(first, second)) if a != b)
    start = max(0, same - 20)
    return first[start:], second[start:]


def through_json(instance: Instance) -> Instance:
    """Returns the instance as it is read back from a file, and raises Broken if that changes it."""
    try:
        copy = Instance.model_validate_json(instance.model_dump_json())
    except ValueError as error:
        raise Broken("not_json", f"Instance {instance.key} cannot be stored as JSON: {error}") from error
    for name, value in instance.data.items():
        if copy.data.get(name) != _with_lists(value):
            change = f"from {short(value)} to {short(copy.data.get(name))}"
            raise Broken("not_json", f"JSON turns {name!r} of instance {instance.key} {change}.")
    return copy


def _with_lists(value: Any) -> Any:
    """A tuple that comes back as a list does no harm."""
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value


def marks_of(instance: Instance, split: str) -> list[str]:
    """No other split may have the same key, nor the same data unless it is the default, which only counts plays."""
    counts_plays = instance.data.keys() == {"number"} and instance.key == f"{split}-{instance.data['number']}"
    has_problem = bool(instance.data) and not counts_plays
    return [f"The key {instance.key!r}", *[f"The data {dict(sorted(instance.data.items()))}"] * has_problem]
