"""The Pirate Game: the most senior pirate proposes a split, and is thrown overboard if it fails."""

import itertools
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from foresight.games.base import UnusableReply
from foresight.games.gamabench import replies
from foresight.games.gamabench.params import GoldParams, TableSettings
from foresight.games.gamabench.table import TableGame
from foresight.io import Record

_VOTES = ("accept", "reject")


class Ballot(BaseModel):
    """One proposed split and the votes on it, both in order of seniority."""

    proposal: list[int]
    votes: list[Literal["accept", "reject"]]  # the proposer's first

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not 2 <= len(self.proposal) == len(self.votes):
            raise ValueError("needs at least two shares, and a vote for each share")
        return self


def ideal_plan(gold: int, pirates: int) -> list[int]:
    """Return the split that backward induction gives, with the proposer's share first."""
    bribes = [int(place % 2 == 0) for place in range(1, pirates)]
    return [gold - sum(bribes), *bribes]


def _right_vote(place: int, share: int) -> str | None:
    """As in the leaderboard's scoring, no vote is right on a single coin that the ideal plan would not have given."""
    if share >= 2 or (share == 1 and place % 2 == 0):
        return "accept"
    return "reject" if share == 0 else None


class Pirate(TableGame[GoldParams, Ballot]):
    """Pirates vote on splits of the gold. A pirate gets its share, or nothing if it went overboard."""

    name, Round = "Pirate", Ballot

    def __init__(self, data: Record, settings: TableSettings, seed: int) -> None:
        self.plan: list[int] = []
        self._votes: dict[str, Any] = {}
        super().__init__(data, settings, seed)

    def check(self) -> None:
        if ideal_plan(self.params.gold, len(self.roles))[0] < 0:
            raise ValueError(f"{self.params.gold} gold is too little to buy the votes of {len(self.roles)} pirates")

    @property
    def aboard(self) -> tuple[str, ...]:
        """Return the roles that are still in the game, the most senior first."""
        return self.roles[len(self.rounds) :]

    @property
    def simultaneous(self) -> bool:
        return bool(self.plan)

    def to_move(self) -> tuple[str, ...]:
        if self.outcome:
            return ()
        return tuple(role for role in self.aboard if role not in self._votes) if self.plan else self.aboard[:1]

    def key(self, role: str) -> str:
        return "decision" if self.plan else "proposal"

    def rules(self, role: str) -> str:
        return f"{self.rule('proposal')}\nYou are number {self.seat(role) + 1} in seniority."

    def open_round(self) -> None:
        role, count = self.aboard[0], len(self.aboard)
        shares = f"[<{count} integers that add up to {self.params.gold}, by seniority, yours first>]"
        self.show(role, f"You propose, for the {count} pirates aboard. {self.reply_format(role, shares)}")

    def moves(self, role: str) -> Sequence[str]:
        return _VOTES

    def legal(self, role: str, pieces: tuple[str, ...]) -> Sequence[str]:
        """A proposal is drawn a share at a time, from what is left."""
        if self.plan or self.settings.chain_of_thought:
            return super().legal(role, pieces)
        if not pieces or len(pieces) > len(self.aboard):
            return [] if pieces else ['{"proposal": [']
        left, space = self.params.gold - sum(int(piece[:-1]) for piece in pieces[1:]), " " * (len(pieces) > 1)
        return [f" {left}]}}"] if len(pieces) == len(self.aboard) else [f"{space}{n}," for n in range(left + 1)]

    def random_move(self, role: str, rng: Random) -> Any:
        if self.plan:
            return rng.choice(_VOTES)
        slots = self.params.gold + len(self.aboard) - 1  # stars and bars: every split is as likely
        bars = [-1, *sorted(rng.sample(range(slots), len(self.aboard) - 1)), slots]
        return [right - left - 1 for left, right in itertools.pairwise(bars)]

    def parse(self, role: str, text: str) -> Any:
        value = replies.field(text, self.key(role))
        if self.plan:
            return replies.word(value, _VOTES)
        shares = replies.integers(value, range(self.params.gold + 1))
        if (len(shares), sum(shares)) != (len(self.aboard), self.params.gold):
            raise UnusableReply
        return shares

    def make(self, role: str, move: Any) -> None:
        if self.plan:
            self._votes[role] = move
            if len(self._votes) == len(self.aboard):
                self._count_votes()
            return
        self.plan, self._votes = move, {role: "accept"}
        for voter, share in zip(self.aboard[1:], move[1:], strict=True):
            offer = f"Number {self.seat(role) + 1} proposes {move}, of which {share} is yours."
            self.show(voter, f"""{offer} {self.reply_format(voter, '"accept" or "reject"')}""")

    def _count_votes(self) -> None:
        aboard, ballot = self.aboard, Ballot(proposal=self.plan, votes=[self._votes[role] for role in self.aboard])
        self.rounds.append(ballot)
        self.plan, accepts = [], ballot.votes.count("accept")
        if 2 * accepts >= len(aboard):
            self.pay(dict.fromkeys(self.roles, 0.0) | dict(zip(aboard, map(float, ballot.proposal), strict=True)))
            self.end()
            return
        for role in self.aboard:
            self.show(role, f"{accepts} of {len(aboard)} accepted, so number {len(self.rounds)} went overboard.")
        self.open_round()

    def ideal(self, role: str) -> Any:
        if not self.plan:
            return ideal_plan(self.params.gold, len(self.aboard))
        place = self.aboard.index(role)
        return _right_vote(place, self.plan[place]) or "reject"

    @classmethod
    def rate(cls, params: GoldParams, players: int, rounds: Sequence[Ballot]) -> float:
        distances, right = [], []
        for ballot in rounds:
            pairs = zip(ballot.proposal, ideal_plan(params.gold, len(ballot.proposal)), strict=True)
            distances.append(sum(abs(share - ideal) for share, ideal in pairs))
            votes = enumerate(zip(ballot.proposal, ballot.votes, strict=True))
            right += [vote == _right_vote(place, share) for place, (share, vote) in votes if place]
        return 50 * (1 - fmean(distances) / (2 * params.gold)) + 50 * fmean(right)
