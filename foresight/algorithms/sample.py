"""A sample: one turn of one seat, as an algorithm sees it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from foresight.episode import Episode

if TYPE_CHECKING:
    from torch import Tensor

    from foresight.models.scoring import Span


@dataclass(eq=False)
class Sample:
    """One turn of one seat, with what it earned. Samples can be the keys of a dict."""

    episode_id: str
    game: str
    group: str  # shared by the plays of one instance with one seating
    role: str
    index: int  # among all the episode's turns
    round: int
    simultaneous: bool
    text: str
    reward: float  # all that the game paid the seat
    decay: float  # the discount for each round
    discounted_return: float  # from this turn on, after any shaping
    weight: float  # in the loss; 0 for another player's turn, which is only looked ahead to
    span: "Span" = field(repr=False)  # the reply's tokens, in the row of all that the seat had read
    sampled: "Tensor" = field(repr=False)  # the sampler's log-prob of each of them
    reference: "Tensor" = field(repr=False)  # the reference policy's
    precision: str = "float32"  # of `sampled`
    episode: Episode | None = field(default=None, repr=False)  # None if it came from `reward.files`
    dialogue: "list[Sample]" = field(default_factory=list, repr=False)  # all the episode's samples, in order of play
    playout_return: float | None = None  # the mean return of play-outs from just before it, if the baseline asks
    importance: float = 1.0  # corrects for a sampler that rounds otherwise than the trainer
    advantage: float = 0.0
    foresight: float = 0.0  # eta F, as of the sample's latest step
    belief: float | None = None  # the log-prob that the seat gives the secret, once `policy.beliefs` has asked it

    @property
    def trained(self) -> bool:
        """Tells whether the policy made this turn and learns from it."""
        return self.weight > 0

    @property
    def next_turn(self) -> "Sample | None":
        """Returns the same seat's next turn, or None after its last."""
        return next((later for later in self.dialogue if later.role == self.role and later.index > self.index), None)

    @property
    def step_reward(self) -> float:
        """Returns what the seat earned from this turn until its next, discounted to this turn."""
        later = self.next_turn
        return self.discounted_return - (self.discount * later.discounted_return if later else 0.0)

    @property
    def discount(self) -> float:
        """Returns the discount from this turn to the seat's next, or 0 after its last."""
        later = self.next_turn
        return self.decay ** (later.round - self.round) if later else 0.0


def dialogues_of(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Lists the dialogues that these samples belong to, each once and with all its turns."""
    return list({sample.episode_id: sample.dialogue for sample in samples}.values())


def trained_roles(dialogues: Iterable[Sequence[Sample]]) -> set[tuple[str, str]]:
    """Returns each game and role that has a trained turn in these dialogues."""
    return {(turn.game, turn.role) for dialogue in dialogues for turn in dialogue if turn.trained}


class Played(Protocol):
    """Says who made a turn and when. Both `Sample` and `Turn` have it."""

    @property
    def role(self) -> str: ...
    @property
    def round(self) -> int: ...
    @property
    def simultaneous(self) -> bool: ...


def by_seat_and_round(turns: Sequence[Played], values: Sequence[float]) -> dict[str, dict[int, float]]:
    """Lays one episode's values out as a table. A seat's value for a round is that of its first turn in it."""
    table: dict[str, dict[int, float]] = defaultdict(dict)
    for turn, value in zip(turns, values, strict=True):
        table[turn.role].setdefault(turn.round, value)
    return dict(table)


def could_hear(later: Played, turn: Played) -> bool:
    """Tells whether a later turn is another seat's, and was not made at the same time as this one."""
    return later.role != turn.role and not (later.simultaneous and turn.simultaneous and later.round == turn.round)
