"""What a game server and its client say to each other. docs/bridges.md describes it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from foresight.episode import Payoff

TOKEN_VARIABLE = "FORESIGHT_TOKEN"


class Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Contract(Message):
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
    seed: int
    split: Literal["train", "validation", "test"] = "train"
    number: int = 0


class Close(Message):
    game: str


class Step(Close):
    seat: str
    text: str


class State(Message):
    game: str
    to_move: list[str] = Field(default_factory=list)
    round: PositiveInt = 1  # of the coming move
    simultaneous: bool = False
    news: dict[str, str] = Field(default_factory=dict)
    legal: dict[str, list[str]] = Field(default_factory=dict)
    payoffs: list[Payoff] = Field(default_factory=list)  # new ones
    outcome: str | None = None
    illegal: str | None = None  # why the step's text was no move
