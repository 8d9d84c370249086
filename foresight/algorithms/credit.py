"""A foresight term that is a plain function of both seats' advantages, such as `foresight evolve` breeds."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from statistics import fmean

from foresight.algorithms.base import ForesightTerm
from foresight.algorithms.sample import Sample, by_seat_and_round


class CreditTerm(ForesightTerm):
    """A subclass has only to define `credit`. Such a term costs no pass through the model."""

    @staticmethod
    @abstractmethod
    def credit(own: list[float], other: list[float], t: int, gamma: float) -> float:
        """Returns F for a seat's turn in round `t`, counted from 0, given its advantages and the other's by round.

        A seat has 0 in a round without a turn. With more than two seats, `other` is the mean over the others.
        """

    def terms(self, dialogues: Sequence[Sequence[Sample]]) -> Mapping[Sample, float]:
        found = {}
        for turns in dialogues:
            table = by_seat_and_round(turns, [*map(self.signal, turns)])
            rounds = range(1, max(turn.round for turn in turns) + 1)
            for turn in turns:
                others = [its for role, its in table.items() if role != turn.role] or [{}]
                own = [table[turn.role].get(k, 0.0) for k in rounds]
                other = [fmean(its.get(k, 0.0) for its in others) for k in rounds]
                found[turn] = float(self.credit(own, other, turn.round - 1, turn.decay))
        return found
