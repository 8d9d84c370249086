"""The server behind `foresight host`, which serves any game over HTTP."""

import secrets
import threading
from random import Random
from typing import Annotated, Any

from fastapi import APIRouter

from foresight.errors import UserError
from foresight.games import Game, Task
from foresight.games.external.remote import Close, Contract, Reset, State, Step
from foresight.games.listed import random_legal, whole_replies, why_illegal
from foresight.io import Record
from foresight.web.guards import Refusal, json_body
from foresight.web.server import Server

_OPEN_GAMES = 10_000  # beyond this, the game that has waited longest is taken to be abandoned


class _Host:
    """A host keeps the games in progress, and has a method for each route of the game protocol."""

    def __init__(self, task: Task) -> None:
        self.task, self.lock = task, threading.Lock()
        self.games: dict[str, Game[Any]] = {}

    def contract(self) -> Contract:
        """Describe the game to a client."""
        game = self._start(Reset(seed=0))
        return Contract(
            protocol=1,
            name=game.name,
            seats=list(game.roles),
            actions="listed" if random_legal in game.scripts.values() else "text",
            officials=list(game.officials),
            reward_range=game.reward_range,
            cooperative=game.cooperative,
            zero_sum=game.zero_sum,
            reply_tokens=game.reply_tokens,
        )

    def reset(self, reset: Annotated[Reset, json_body(Reset)]) -> State:
        """Start a game, and return its first state."""
        with self.lock:
            name = secrets.token_hex(12)
            self.games[name] = self._start(reset)
            if len(self.games) > _OPEN_GAMES:
                del self.games[next(iter(self.games))]
            return _state(name, self.games[name], 0, None)

    def step(self, step: Annotated[Step, json_body(Step)]) -> State:
        """Make a seat's move, and return the state after it."""
        with self.lock:
            if step.game not in self.games:
                raise Refusal(404, "There is no such game. It was closed, or the server was restarted.")
            game = self.games[step.game] = self.games.pop(step.game)
            if step.seat not in game.to_move():
                raise Refusal(409, f"It is not that seat's turn. To move: {', '.join(game.to_move()) or 'nobody'}.")
            paid, complaint = len(game.payoffs), why_illegal(game, step.seat)
            return _state(step.game, game, paid, None if game.act(step.seat, step.text) else complaint)

    def close(self, close: Annotated[Close, json_body(Close)]) -> Record:
        """Forget a game."""
        with self.lock:
            self.games.pop(close.game, None)
        return {}

    def _start(self, reset: Reset) -> Game[Any]:
        (kind,) = self.task.games
        instances = kind.instances(self.task.settings[kind.name], reset.split, 1, Random(reset.number))
        if not instances:
            raise UserError(f"{kind.name} has no instance for the {reset.split} split.")
        return self.task.start(instances[0], reset.seed)


def _state(name: str, game: Game[Any], paid: int, illegal: str | None) -> State:
    return State(
        game=name,
        to_move=list(game.to_move()),
        round=game.round if game.outcome else game.coming_round(),
        simultaneous=game.simultaneous,
        news={role: news for role in game.roles if (news := game.observe(role))},
        legal={role: replies for role in game.to_move() if (replies := whole_replies(game, role))},
        payoffs=game.payoffs[paid:],
        outcome=game.outcome,
        illegal=illegal,
    )


def game_server(task: Task, host: str, port: int) -> Server:
    """Return a server on which clients play the one game of `task`."""
    if len(task.games) > 1:
        raise UserError(f"A server has one game, and {task.name} is {len(task.games)}.")
    games, routes = _Host(task), APIRouter()
    routes.get("/contract")(games.contract)
    routes.post("/reset")(games.reset)
    routes.post("/step")(games.step)
    routes.post("/close")(games.close)
    return Server(routes, host, port)
