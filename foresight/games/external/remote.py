"""A game that runs on a server."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from random import Random
from typing import Any, ClassVar
from urllib.parse import urlsplit

from foresight.episode import Instance
from foresight.errors import UserError
from foresight.games.base import FixedPlayer, Game, UnusableReply
from foresight.games.external.protocol import TOKEN_VARIABLE, Close, Contract, Message, Reset, State, Step
from foresight.games.listed import random_legal
from foresight.io import parse
from foresight.io.files import Record
from foresight.runtime.progress import printable

_TIMEOUT = 60  # seconds
_LARGEST_ANSWER = 2**24  # bytes


def _call(url: str, route: str, message: Message | None = None) -> Any:
    """Redirects are not followed, so the token goes nowhere else."""
    parts, token = urlsplit(url), os.environ.get(TOKEN_VARIABLE)
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        connection = (HTTPSConnection if parts.scheme == "https" else HTTPConnection)(parts.netloc, timeout=_TIMEOUT)
        body = message.model_dump_json().encode() if message else None
        connection.request("POST" if message else "GET", f"{parts.path.rstrip('/')}/{route}", body, headers)
        with connection.getresponse() as response:
            status, answer = response.status, response.read(_LARGEST_ANSWER).decode(errors="replace")
        connection.close()
    except (OSError, HTTPException) as error:
        raise UserError(
            f"The game server at {url} does not answer ({error}). Finished games are kept: once it is back, "
            "the same command resumes."
        ) from error
    if status != 200:
        raise UserError(f"The game server at {url} answered /{route} with {status}: {printable(answer[:300])}")
    try:
        return json.loads(answer)
    except json.JSONDecodeError as error:
        raise UserError(f"The game server at {url} answered /{route} with something that is not JSON.") from error


class RemoteGame(Game[Any]):
    url: ClassVar[str]
    contract: ClassVar[Contract]

    def __init__(self, data: Record, settings: Any, seed: int) -> None:
        super().__init__(data, settings, seed)
        self._reset = Reset(seed=seed, **data)

    @functools.cached_property
    def state(self) -> State:
        """The server is asked only once somebody plays."""
        return self._ask("reset", self._reset)

    @property
    def reply_tokens(self) -> int:
        return self.contract.reply_tokens

    @property
    def simultaneous(self) -> bool:
        return self.state.simultaneous

    def coming_round(self) -> int:
        return self.state.round

    def to_move(self) -> tuple[str, ...]:
        return tuple(self.state.to_move) if not self.state.outcome else ()

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        return () if pieces else self.state.legal.get(role, ())

    def resolve(self, role: str, text: str) -> None:
        self.state = self._ask("step", Step(game=self.state.game, seat=role, text=text))
        if self.state.illegal is not None:
            raise UnusableReply

    def forfeit(self, role: str) -> None:
        """The server has seen to it."""

    def _ask(self, route: str, message: Message) -> State:
        place = f"The answer of {self.url} to /{route}"
        state = parse(State, _call(self.url, route, message), place)
        if strangers := {*state.to_move, *state.news, *(payoff.role for payoff in state.payoffs)} - set(self.roles):
            raise UserError(f"{place} names the seat {min(strangers)!r}, which its contract does not have.")
        if not state.to_move and not state.outcome:
            raise UserError(f"{place} has nobody to move, and no outcome.")
        for role, news in state.news.items():
            self.show(role, news)
        self.payoffs += state.payoffs
        if state.outcome:
            _call(self.url, "close", Close(game=state.game))
            self.outcome = state.outcome
        return state

    @classmethod
    def fixed_players_for(cls, settings: Any) -> Mapping[str, FixedPlayer]:
        return dict.fromkeys(cls.officials, FixedPlayer("base"))

    @classmethod
    def instances(cls, settings: Any, split: str, count: int, rng: Random) -> list[Instance]:
        numbered = super().instances(settings, split, count, rng)
        return [instance.model_copy(update={"data": instance.data | {"split": split}}) for instance in numbered]


def remote_game(url: str) -> type[RemoteGame]:
    if urlsplit(url).username or urlsplit(url).query:
        raise UserError(f"A game server's URL must hold no credentials or query. Put its token in {TOKEN_VARIABLE}.")
    contract = parse(Contract, _call(url, "contract"), f"The contract of {url}")
    facts = contract.model_dump(include={"reward_range", "cooperative", "zero_sum"}) | {
        "name": f"remote-{contract.name}",
        "url": url,
        "contract": contract,
        "roles": tuple(contract.seats),
        "officials": tuple(contract.officials),
        "scripts": {"random": random_legal} if contract.actions == "listed" else {},
    }
    return type("Remote", (RemoteGame,), facts)
