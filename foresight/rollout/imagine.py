"""Games drawn to fit what one seat has been shown, in which it can look ahead without learning a secret."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from foresight.episode import Instance, Turn
from foresight.errors import UserError
from foresight.games import Game, Task
from foresight.games.listed import random_legal
from foresight.rollout.players.base import Ask
from foresight.rollout.replay import replay

_DRAWS = 500  # of a whole game
_TRIES = 100  # at the other seats' moves before one turn

History = list[tuple[str, str]]


@dataclass(frozen=True)
class World:
    """A game that stands at the seat's turn. The seat's own earlier turns are its real ones."""

    instance: Instance
    seed: int
    opening: list[Turn]


def draw_world(task: Task, ask: Ask, rng: Random) -> World:
    """Asks the game to imagine one. Where it does not, draws games and listed moves until they fit."""
    name = ask.game.name
    for _ in range(_DRAWS):
        seed, imagined = rng.getrandbits(48), ask.game.imagine(ask.role, rng)
        if imagined:
            instance, history = Instance(game=name, key="imagined", data=imagined.data), imagined.history
        else:
            (instance,) = task.rules[name].instances(task.settings[name], "train", 1, rng)
            if (fitting := _fitting_history(task, instance, seed, ask, rng)) is None:
                continue
            history = fitting
        game, own = task.start(instance, seed), iter(ask.past)
        turns = replay(game, history)
        if ask.role in game.to_move():  # under another secret, the same words may have ended the game
            return World(instance, seed, [next(own) if turn.role == ask.role else turn for turn in turns])
    raise UserError(
        f"The {ask.role} cannot look ahead in {name}: no game that was drawn fits what it has been shown. "
        "Give the game an `imagine` method, as docs/lookahead.md shows."
    )


def _fitting_history(task: Task, instance: Instance, seed: int, ask: Ask, rng: Random) -> History | None:
    """Reads only the seat's own turns, and so cannot leak."""
    history: History = []
    for observation, text in [*((turn.observation, turn.text) for turn in ask.past), (ask.observation, None)]:
        for _ in range(_TRIES):
            game = task.start(instance, seed)
            replay(game, history)
            moves = _random_moves(game, ask.role, rng)
            if ask.role in game.to_move() and game.observe(ask.role) == observation:
                break
            if not moves:  # another try would be the same
                return None
        else:
            return None
        history += [*moves, *([] if text is None else [(ask.role, text)])]
    return history


def _random_moves(game: Game[Any], role: str, rng: Random) -> Sequence[tuple[str, str]]:
    """Plays the other seats until it is this one's turn, or one of them would have to speak freely."""
    before = len(game.history)
    while (movers := game.to_move()) and role not in movers and game.legal(movers[0], ()):
        game.act(movers[0], random_legal(game, movers[0], rng))
    return game.history[before:]
