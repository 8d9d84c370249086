"""The routes behind `foresight play --web`. A person is sent what their seat has seen, and nothing else."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from foresight.episode import Episode, Turn
from foresight.games.listed import whole_replies, why_illegal
from foresight.interactive import HumanGames, open_roles, persons_role
from foresight.io import Record, Section
from foresight.rollout.play import Match
from foresight.rollout.players.base import Ask, Player, Reply
from foresight.rollout.players.scripted import HUMAN, understood
from foresight.web.guards import Refusal, json_body
from foresight.web.hindsight import forfeit_in

_OPEN_GAMES = 64  # beyond this, the oldest is taken to be abandoned


class _Start(Section):
    role: str | None = None


class _Move(Section):
    game: str
    turn: int  # how many moves the person has made before it, so that one which is sent twice is played once
    text: str = Field(max_length=2000)


class _Thinking(Exception):
    """It is the person's turn. Play goes on from the turns so far once they have moved."""


@dataclass
class _Seat(Player):
    match: Match
    turns: list[Turn] = field(default_factory=list)
    ask: Ask | None = None
    line: str | None = None
    ending: Record = field(default_factory=dict)
    name = HUMAN

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        """Say the line that the person sent, or pause the game until there is one."""
        (self.ask,), line, self.line = asks, self.line, None
        if line is None:
            raise _Thinking
        return [Reply(line)]


class _Tables:
    """Holds the games that people have in progress, and has a method for each route."""

    def __init__(self, human_games: HumanGames, out: Path) -> None:
        self.human_games, self.lock = human_games, threading.Lock()
        self.stage = human_games.folder.relative_to(out)
        self.seats: dict[str, _Seat] = {}

    def offer(self) -> Record:
        """Say which game can be played, in which roles, and in which run it will be saved."""
        games, run = self.human_games, self.stage.parent.as_posix()
        return {"task": games.task.name, "roles": open_roles(games.task), "run": run}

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
            seen, seat = self._seen(move.game), self.seats[move.game]
            if seat.ask is None or seat.ending or move.turn != len(seen["past"]):
                return seen
            seat.line = understood(seat.ask, move.text)
            if seat.line is None:
                raise Refusal(400, why_illegal(seat.ask.game, seat.ask.role))
            return self._go_on(move.game)

    def state(self, game: str = "") -> Record:
        """Return what the last move returned, for a page that was reloaded."""
        with self.lock:
            return self._seen(game)

    def _go_on(self, key: str) -> Record:
        seat = self.seats[key]
        with suppress(_Thinking):
            match = replace(seat.match, opening=list(seat.turns))
            episode = self.human_games.play(match, seat, lambda _, turn: seat.turns.append(turn))
            seat.ending = _ending(seat, episode) | {"stage": self.stage.as_posix(), "id": episode.id}
        return self._seen(key)

    def _seen(self, key: str) -> Record:
        if (seat := self.seats.get(key)) is None:
            raise Refusal(404, "That game is gone, since the server was restarted.")
        role, task = persons_role(seat.match), self.human_games.task
        players = {other: fixed.name for other, fixed in task.fixed_players(seat.match.instance.game).items()}
        past = [{"observation": turn.observation, "text": turn.text} for turn in seat.turns if turn.role == role]
        seen = {"game": key, "role": role, "players": players | dict(seat.match.players), "past": past}
        if seat.ending or seat.ask is None:
            return seen | seat.ending
        return seen | {"news": seat.ask.observation, "options": whole_replies(seat.ask.game, role)}


def _ending(seat: _Seat, episode: Episode) -> Record:
    role = persons_role(seat.match)
    return {
        "news": seat.ask.game.observe(role) if seat.ask else "",
        "forfeit": forfeit_in(episode),
        "outcome": episode.outcome,
        "reward": episode.reward(role),
    }


def play_routes(human_games: HumanGames, out: Path) -> APIRouter:
    """Return the routes by which the page starts a game and sends a person's moves. `out` is the viewer's folder."""
    tables, routes = _Tables(human_games, out), APIRouter(prefix="/api/play")
    routes.get("")(tables.offer)
    routes.get("/state")(tables.state)
    routes.post("/start")(tables.start)
    routes.post("/move")(tables.move)
    return routes
