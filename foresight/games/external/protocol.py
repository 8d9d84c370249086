"""The messages between a game server and its client. docs/bridges.md describes the protocol."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from foresight.episode import Payoff

TOKEN_VARIABLE = "FORESIGHT_TOKEN"  # the environment variable with the bearer token, for servers and clients alike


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
