"""An episode is the one thing that travels between stages: a played game, or a training row."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from foresight.io import FORMAT

DROPPED = ""  # as `Turn.kept`, takes the exchange out of the seat's history
REWARDED = "rewarded"  # the outcome of an episode that was made from a training row with a reward
UNSCORED = "unscored"  # the outcome of a game that its judge failed to score, whose payoffs mean nothing
ONGOING = "ongoing"  # the outcome of an imported game that has not ended by our rules
GAMES_FOLDER = "games"  # in which a stage keeps files of episodes that no other stage reads


class Stored(BaseModel):
    """The base of all that the stages store. It refuses unknown fields and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Instance(Stored):
    """One problem of one game, such as one secret word.

    Plays that share a `key` form a group for advantages and a cluster for statistics.
    """

    game: str
    key: str
    data: dict[str, Any]


class Tokens(Stored):
    """A turn's token ids, exactly as the model read and wrote them."""

    new_row: bool  # if so, `prompt` is all that the model read; otherwise it follows the seat's last reply
    prompt: list[int]
    reply: list[int]
    logprobs: list[float]  # of `reply`, at the sampling temperature; empty if it was not sampled
    allowed: list[list[int]] | None = None  # for each token of `reply`, if only legal replies could be drawn


class Credit(Stored):
    """Credit is what training made of a turn: its return, its advantage and its foresight term."""

    discounted_return: float
    advantage: float
    foresight: float  # eta F


class Weighed(Stored):
    """A reply that a look-ahead seat considered, with its mean reward in the play-outs."""

    text: str
    value: float


class Turn(Stored):
    """What one seat newly saw, and what it said in reply."""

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
    # The seat's oldest rounds had left its context. It is stored only where it is set.
    forgot: bool = Field(default=False, exclude_if=lambda value: not value)
    # The log-prob that this seat gave the game's secret before it spoke. It is stored only where training asked.
    belief: float | None = Field(default=None, exclude_if=lambda value: value is None)
    # Read by the model but not learnt from, as a message with weight 0 is. It is stored only where it is set.
    context_only: bool = Field(default=False, exclude_if=lambda value: not value)
    # What a look-ahead seat chose from, `text` among it. It is stored only where there was a choice.
    weighed: list[Weighed] = Field(default_factory=list, exclude_if=lambda value: not value)


class Sampling(Stored):
    """Records how a model's replies were drawn. Top-k, top-p and penalties are always off."""

    policy: str  # a fingerprint of the weights
    temperature: float
    reply_tokens: int
    thinking: bool
    precision: str


class Seat(Stored):
    """A role in the game, with the player who took it."""

    role: str
    player: str
    learner: bool  # whether this seat is the policy being trained or evaluated
    sampling: Sampling | None = None


class Payoff(Stored):
    """The reward that the game gave one role in one round."""

    role: str
    round: int
    reward: float


class Episode(Stored):
    """One play of one instance: who sat where, what was said, and what it paid."""

    format: int = FORMAT
    id: str
    instance: Instance
    seed: int
    seats: list[Seat]
    turns: list[Turn]
    payoffs: list[Payoff]
    outcome: str
    table_score: float | None = None  # in GAMABench, which rates the table as a whole
    weight: float = 1.0  # multiplies its share of the loss
    # A judge's score from 0 to 1, by role, or None where it gave none. It is stored only if a judge was asked.
    judged: dict[str, float | None] = Field(default_factory=dict, exclude_if=lambda value: not value)

    def reward(self, role: str) -> float:
        """Return the sum of a role's payoffs, undiscounted."""
        return sum(payoff.reward for payoff in self.payoffs if payoff.role == role)

    def as_text(self) -> "Episode":
        """Return a copy without the token ids and log-probs of the model that played."""
        turns = [turn.model_copy(update={"tokens": None}) for turn in self.turns]
        seats = [seat.model_copy(update={"sampling": None}) for seat in self.seats]
        return self.model_copy(update={"turns": turns, "seats": seats})

    def before(self, turn: int) -> "Episode":
        """Return the game as it stood before a turn, counted from 0, for `play` and `replies` to go on from."""
        unfinished: dict[str, Any] = {
            "turns": self.turns[:turn],
            "payoffs": [],
            "outcome": ONGOING,
            "table_score": None,
            "judged": {},
        }
        return self.model_copy(update=unfinished)

    def turns_of(self, role: str) -> list[Turn]:
        """Return the turns that a role took, in order."""
        return [turn for turn in self.turns if turn.role == role]
