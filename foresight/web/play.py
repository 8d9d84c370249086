"""The routes behind `foresight play --web`. A person is sent what their seat has seen, and nothing else."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from foresight.episode import Episode, Turn
from foresight.games.listed import whole_replies, why_illegal
from foresight.interactive import HumanGames, open_roles, persons_role
from foresight.io import Section
from foresight.io.files import Record
from foresight.rollout.play import Match
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.rollout.players.human import HUMAN, understood
from foresight.web.errors import Refusal
from foresight.web.inputs import json_body

_OPEN_GAMES = 64  # beyond this, the oldest is taken to be abandoned


class _Start(Section):
    role: str | None = None


class _Move(Section):
    game: str
    text: str = Field(max_length=2000)


class _Thinking(Exception):
    """It is the person's turn. Play goes on from the turns so far once they have moved."""


@dataclass
class _Seat(Player):
    match: Match
    turns: list[Turn] = field(default_factory=list)
    ask: Ask | None = None
    line: str | None = None
    name = HUMAN

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        """Say the line that the person sent, or pause the game until there is one."""
        (self.ask,), line, self.line = asks, self.line, None
        if line is None:
            raise _Thinking
        return [Reply(line)]


class _Tables:
    """This holds the games that people have in progress, and has a method for each route."""

    def __init__(self, human_games: HumanGames) -> None:
        self.human_games, self.lock = human_games, threading.Lock()
        self.seats: dict[str, _Seat] = {}

    def offer(self) -> Record:
        """Say which game can be played, against whom and in which roles."""
        task = self.human_games.task
        return {"task": task.name, "opponent": self.human_games.opponent, "roles": open_roles(task)}

    def start(self, start: Annotated[_Start, json_body(_Start)]) -> Record:
        """Start a game, and play it up to the person's first turn."""
        with self.lock:
            key = secrets.token_hex(12)
            self.seats[key] = _Seat(self.human_games.deal(start.role))
            if len(self.seats) > _OPEN_GAMES:
                self.human_games.abandon(self.seats.pop(next(iter(self.seats))).match)
            return self._go_on(key)

    def move(self, move: Annotated[_Move, json_body(_Move)]) -> Record:
        """Make the person's move, and play on to their next turn or the end."""
        with self.lock:
            seat = self.seats.get(move.game)
            if seat is None or seat.ask is None:
                raise Refusal(404, "That game is over, or the server was restarted.")
            seat.line = understood(seat.ask, move.text)
            if seat.line is None:
                raise Refusal(400, why_illegal(seat.ask.game, seat.ask.role))
            return self._go_on(move.game)

    def _go_on(self, key: str) -> Record:
        seat = self.seats[key]
        try:
            match = replace(seat.match, opening=list(seat.turns))
            episode = self.human_games.play(match, seat, lambda _, turn: seat.turns.append(turn))
        except _Thinking:
            return {"game": key} | _seen(seat, None)
        return _seen(self.seats.pop(key), episode)


def _seen(seat: _Seat, ended: Episode | None) -> Record:
    role, ask = persons_role(seat.match), seat.ask
    past = [{"observation": turn.observation, "text": turn.text} for turn in seat.turns if turn.role == role]
    if ended:
        news = ask.game.observe(role) if ask else ""
        return {"role": role, "past": past, "news": news, "outcome": ended.outcome, "reward": ended.reward(role)}
    assert ask is not None
    return {"role": role, "past": past, "news": ask.observation, "options": whole_replies(ask.game, role)}


def play_routes(human_games: HumanGames) -> APIRouter:
    """Return the routes by which the page starts a game and sends a person's moves."""
    tables, routes = _Tables(human_games), APIRouter(prefix="/api/play")
    routes.get("")(tables.offer)
    routes.post("/start")(tables.start)
    routes.post("/move")(tables.move)
    return routes
