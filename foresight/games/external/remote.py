"""A game that runs on a server, and the messages that they exchange. docs/bridges.md describes the protocol."""

import functools
import json
import os
import ssl
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from foresight.episode import Instance, Payoff
from foresight.errors import UserError
from foresight.games.base import FixedPlayer, Game, UnusableReply
from foresight.games.listed import random_legal
from foresight.io import Record, parse
from foresight.runtime import printable

TOKEN_VARIABLE = "FORESIGHT_TOKEN"  # the environment variable with the bearer token, for servers and clients alike
_TIMEOUT = 60  # seconds
_LARGEST_ANSWER = 2**24  # bytes
# Making one takes longer than many requests do. It trusts the system's certificates, where httpx would bring its own.
_tls_context = functools.cache(ssl.create_default_context)


class Message(BaseModel):
    """The JSON body of a request or an answer. Its numbers must be finite."""

    model_config = ConfigDict(allow_inf_nan=False)


class Contract(Message):
    """The contract describes a server's game, and is the answer to `GET /contract`."""

    protocol: Literal[1]
    name: str = Field(pattern=r"^\w[^\n+]{0,79}$")
    seats: list[str] = Field(min_length=1)
    actions: Literal["text", "listed"] = "text"  # `listed` promises `legal` on every turn
    officials: list[str] = Field(default_factory=list)
    reward_range: tuple[float, float] | None = (0.0, 1.0)
    cooperative: bool = False
    zero_sum: bool = False
    reply_tokens: PositiveInt = 64


class Reset(Message):
    """The request to `POST /reset`, which starts a game on the instance with that number in the split."""

    seed: int
    split: Literal["train", "validation", "test"] = "train"
    number: int = 0


class Close(Message):
    """The request to `POST /close`, which lets the server forget a game."""

    game: str


class Step(Close):
    """The request to `POST /step`, which makes one seat's move."""

    seat: str
    text: str


class State(Message):
    """A state says where a game stands, and is the answer to a reset or a step."""

    game: str
    to_move: list[str] = Field(default_factory=list)
    round: PositiveInt = 1  # of the coming move
    simultaneous: bool = False
    news: dict[str, str] = Field(default_factory=dict)
    legal: dict[str, list[str]] = Field(default_factory=dict)
    payoffs: list[Payoff] = Field(default_factory=list)  # new ones
    outcome: str | None = None
    illegal: str | None = None  # why the step's text was no move


def _send(url: str, route: str, message: Message | None) -> tuple[int, str]:
    """Return the status and text of the answer. No redirect or proxy is used, so the token goes nowhere else."""
    import httpx  # here, since every command imports this file and few call a server

    parts, token = urlsplit(url), os.environ.get(TOKEN_VARIABLE)
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with httpx.stream(
            "POST" if message else "GET",
            f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}/{route}",
            content=message.model_dump_json() if message else None,
            headers=httpx.Headers(headers, encoding="latin-1"),
            timeout=_TIMEOUT,
            follow_redirects=False,
            trust_env=False,
            verify=_tls_context(),
        ) as response:
            answer = next(response.iter_raw(_LARGEST_ANSWER), b"")  # what lies beyond the limit is never read
    except httpx.LocalProtocolError:  # whose text would show the token
        raise UserError(f"{TOKEN_VARIABLE} cannot be sent. Remove its line breaks and trailing spaces.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UserError(
            f"The game server at {url} does not answer ({error}). Finished games are kept: once it is back, "
            "the same command resumes."
        ) from error
    return response.status_code, answer.decode(errors="replace")


def _call(url: str, route: str, message: Message | None = None) -> Any:
    """Return the JSON with which the server answers a GET of `route`, or with a message a POST."""
    status, answer = _send(url, route, message)
    if status != 200:
        raise UserError(f"The game server at {url} answered /{route} with {status}: {printable(answer[:300])}")
    try:
        return json.loads(answer)
    except json.JSONDecodeError as error:
        raise UserError(f"The game server at {url} answered /{route} with something that is not JSON.") from error


class RemoteGame(Game[Any]):
    """A remote game forwards each move to the server at `url`, and mirrors the state that comes back."""

    url: ClassVar[str]
    contract: ClassVar[Contract]

    def __init__(self, data: Record, settings: Any, seed: int) -> None:
        super().__init__(data, settings, seed)
        self._reset = Reset(seed=seed, **data)

    @functools.cached_property
    def state(self) -> State:
        """The server's latest state. The server is first asked when somebody plays."""
        return self._ask("reset", self._reset)

    @property
    def reply_tokens(self) -> int:
        """The server's contract sets the length of a reply."""
        return self.contract.reply_tokens

    @property
    def simultaneous(self) -> bool:
        """The server says whether the seats now move without hearing each other."""
        return self.state.simultaneous

    def coming_round(self) -> int:
        """Return the round of the next move."""
        return self.state.round

    def to_move(self) -> tuple[str, ...]:
        """Return the seats that speak next, and none once the game is over."""
        return tuple(self.state.to_move) if not self.state.outcome else ()

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        """Return the replies that the server lists. Each is whole, so nothing can follow a first piece."""
        return () if pieces else self.state.legal.get(role, ())

    def resolve(self, role: str, text: str) -> None:
        """Send a move to the server, and raise `UnusableReply` if the server finds it illegal."""
        self.state = self._ask("step", Step(game=self.state.game, seat=role, text=text))
        if self.state.illegal is not None:
            raise UnusableReply

    def forfeit(self, role: str) -> None:
        """Do nothing, since the server has already given the penalty."""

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
        """Seat the base model as each of the contract's officials."""
        return dict.fromkeys(cls.officials, FixedPlayer("base"))

    @classmethod
    def instances(cls, settings: Any, split: str, count: int, rng: Random) -> list[Instance]:
        """Return numbered instances that carry their split. The server decides what each number means."""
        numbered = super().instances(settings, split, count, rng)
        return [instance.model_copy(update={"data": instance.data | {"split": split}}) for instance in numbered]


def remote_game(url: str) -> type[RemoteGame]:
    """Fetch the contract of the server at `url`, and return a game class that plays on it."""
    if "@" in urlsplit(url).netloc or urlsplit(url).query:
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
    return type("Remote", (RemoteGame,), facts | {"__module__": __name__})
