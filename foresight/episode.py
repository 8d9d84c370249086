"""The episode: the one thing that travels between stages."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from foresight.io.files import FORMAT

DROPPED = ""
GAMES_FOLDER = "games"  # in which a stage keeps files of episodes that no other stage reads


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Instance(Stored):
    """One problem of one game. Plays that share a `key` form a group in credit and a cluster in statistics."""

    game: str
    key: str
    data: dict[str, Any]


class Tokens(Stored):
    """A turn exactly as the model read and wrote it."""

    new_row: bool  # if so, `prompt` is all that the model read; otherwise it follows the seat's last reply
    prompt: list[int]
    reply: list[int]
    logprobs: list[float]  # of `reply`, at the sampling temperature; empty if it was not sampled
    allowed: list[list[int]] | None = None  # for each token of `reply`, if only legal replies could be drawn


class Credit(Stored):
    """What training made of a turn."""

    discounted_return: float
    advantage: float
    foresight: float  # eta F


class Turn(Stored):
    role: str
    round: int
    observation: str  # what the seat newly saw
    text: str  # what it said, without private reasoning
    simultaneous: bool = False  # said without hearing the round's other simultaneous turns
    invalid: bool = False
    cut_off: bool = False
    kept: str | None = None  # what stays in the seat's history, if not `text`. DROPPED takes the exchange out
    tokens: Tokens | None = None
    credit: Credit | None = None


class Sampling(Stored):
    """How a model's replies were drawn. Top-k, top-p and penalties are always off."""

    policy: str  # a fingerprint of the weights
    temperature: float
    reply_tokens: int
    thinking: bool
    precision: str


class Seat(Stored):
    role: str
    player: str
    learner: bool  # whether this seat is the policy being trained or evaluated
    sampling: Sampling | None = None


class Payoff(Stored):
    role: str
    round: int
    reward: float


class Episode(Stored):
    format: int = FORMAT
    id: str
    instance: Instance
    seed: int
    seats: list[Seat]
    turns: list[Turn]
    payoffs: list[Payoff]
    outcome: str
    table_score: float | None = None  # in GAMABench, which rates the table as a whole
    weight: float = 1.0

    def reward(self, role: str) -> float:
        return sum(payoff.reward for payoff in self.payoffs if payoff.role == role)

    def as_text(self) -> "Episode":
        """Without the ids and log-probs of the model that played."""
        turns = [turn.model_copy(update={"tokens": None}) for turn in self.turns]
        seats = [seat.model_copy(update={"sampling": None}) for seat in self.seats]
        return self.model_copy(update={"turns": turns, "seats": seats})

    def turns_of(self, role: str) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == role]
