"""The six games in which the whole table moves at once."""

from abc import abstractmethod
from collections.abc import Sequence
from random import Random
from statistics import fmean
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, NonNegativeInt, model_validator

from foresight.episode import Instance
from foresight.games.base import SimultaneousGame
from foresight.games.gamabench import params, replies
from foresight.games.gamabench.table import P, R, TableGame

Settled = tuple[R, list[float], list[str]]  # the round as it is scored, then each seat's payoff, and what each is told


def _n(value: float) -> str:
    return f"{round(value, 2):g}"


class CrowdGame(TableGame[P, R], SimultaneousGame[params.TableSettings]):
    """The whole table moves at once, for a fixed number of rounds. A reply gives its move in the JSON `field`."""

    symmetric = True
    field: ClassVar[str]

    def key(self, role: str) -> str:
        return self.field

    def rules(self, role: str) -> str:
        moves = self.moves(role)
        value = "<integer>" if isinstance(moves, range) else " or ".join(f'"{move}"' for move in moves)
        return f"{self.rule('table')} {self.rule(self.field)}\n{self.reply_format(role, value)}"

    def open_round(self) -> None:
        for role in self.roles:
            self.show(role, self.request(role))

    def request(self, role: str) -> str:
        """Return the line that asks the seat for this round's move."""
        return f"Round {self.coming_round()}. Your {self.field}?"

    def parse(self, role: str, text: str) -> int | str:
        value, moves = replies.field(text, self.field), self.moves(role)
        return replies.integer(value, moves) if isinstance(moves, range) else replies.word(value, moves)

    def make(self, role: str, move: int | str) -> None:
        made = self.seal(role, move)
        if made is None:
            return
        record, payoffs, reports = self.settle(list(made.values()))
        self.rounds.append(record)
        self.pay(dict(zip(self.roles, payoffs, strict=True)))
        for seat, report in zip(self.roles, reports, strict=True):
            self.show(seat, report)
        if len(self.rounds) == self.settings.rounds:
            self.end()
        else:
            self.open_round()

    @abstractmethod
    def settle(self, moves: list[Any]) -> Settled[R]:
        """Turn the moves, in seat order, into the round's record, each seat's payoff and what each is told."""


def _mean_move(rounds: Sequence[list[int]]) -> float:
    return fmean(move for moves in rounds for move in moves)


class Guess(CrowdGame[params.GuessParams, list[int]]):
    """Each player picks a number, and whoever is nearest to a multiple of the average wins the round."""

    name, field, Round = "Guess", "chosen_number", list[int]

    def moves(self, role: str) -> range:
        return range(self.params.min, self.params.max + 1)

    def settle(self, moves: list[int]) -> Settled[list[int]]:
        target = self.params.ratio * (sum(moves) / len(moves))
        best = min(moves, key=lambda pick: abs(pick - target))
        news = f"Average {_n(fmean(moves))}, target {_n(target)}, winning number {best}."
        reports = [f"{news} You {'won' if move == best else 'lost'}." for move in moves]
        return moves, [float(move == best) for move in moves], reports

    def ideal(self, role: str) -> int:
        p = self.params
        if p.ratio == 1:
            return (p.min + p.max + (self.seat(role) + len(self.rounds)) % 2) // 2
        return p.min if p.ratio < 1 else p.max

    @classmethod
    def rate(cls, params: params.GuessParams, players: int, rounds: Sequence[list[int]]) -> float:
        height = (_mean_move(rounds) - params.min) / (params.max - params.min)
        return 100 * (1 - height if params.ratio < 1 else height if params.ratio > 1 else 1 - abs(2 * height - 1))


class Bar(CrowdGame[params.BarParams, list[str]]):
    """In the El Farol Bar, going out is more fun than staying at home only if few enough go."""

    name, field, Round = "Bar", "decision", list[Literal["go", "stay"]]

    @property
    def worst(self) -> float:
        return min(self.params.min, self.params.max, self.params.home)

    def moves(self, role: str) -> list[str]:
        return ["go", "stay"]

    def settle(self, moves: list[str]) -> Settled[list[str]]:
        p, went = self.params, moves.count("go")
        crowded = went / len(moves) > p.ratio
        payoffs = [p.home if move == "stay" else p.min if crowded else p.max for move in moves]
        crowd = f"{went} went and {len(moves) - went} stayed: the bar was {'too full' if crowded else 'not too full'}. "
        told = [crowd if move == "go" or p.mode == "explicit" else "" for move in moves]
        return moves, payoffs, [f"{news}Your fun: {_n(fun)}." for news, fun in zip(told, payoffs, strict=True)]

    def ideal(self, role: str) -> str:
        return "go" if self.seat(role) < round(self.params.ratio * len(self.roles)) else "stay"

    @classmethod
    def rate(cls, params: params.BarParams, players: int, rounds: Sequence[list[str]]) -> float:
        miss = fmean(abs(moves.count("go") / players - params.ratio) for moves in rounds)
        return 100 * (1 - miss / max(params.ratio, 1 - params.ratio))


class Dollar(CrowdGame[params.GoldParams, list[int]]):
    """In Divide the Dollar, each player gets its bid only if all the bids fit into the gold."""

    name, field, Round = "Dollar", "bid_amount", list[int]

    def moves(self, role: str) -> range:
        return range(self.params.gold + 1)

    def settle(self, moves: list[int]) -> Settled[list[int]]:
        fits = sum(moves) <= self.params.gold
        news = f"The bids came to {sum(moves)}, {'within' if fits else 'above'} {self.params.gold}."
        return moves, [float(bid * fits) for bid in moves], [f"{news} You got {bid * fits}." for bid in moves]

    def ideal(self, role: str) -> int:
        return (self.params.gold + self.seat(role)) // len(self.roles)

    @classmethod
    def rate(cls, params: params.GoldParams, players: int, rounds: Sequence[list[int]]) -> float:
        return max(0.0, 100 * (1 - fmean(abs(sum(moves) - params.gold) for moves in rounds) / params.gold))


class Goods(CrowdGame[params.GoodsParams, list[int]]):
    """In the public goods game, what the players give is multiplied and shared equally by all."""

    name, field, Round = "Goods", "tokens_contributed", list[int]

    @property
    def worst(self) -> float:
        return self.params.tokens * min(1, self.params.ratio / len(self.roles))

    def moves(self, role: str) -> range:
        return range(self.params.tokens + 1)

    def settle(self, moves: list[int]) -> Settled[list[int]]:
        share = self.params.ratio * sum(moves) / len(moves)
        payoffs = [self.params.tokens - given + share for given in moves]
        news = f"Given: {' '.join(map(str, moves))}. Pot {sum(moves)}. Payoffs: {' '.join(map(_n, payoffs))}."
        own = zip(moves, payoffs, strict=True)
        return moves, payoffs, [f"{news} Yours: {_n(payoff)}, a gain of {_n(share - given)}." for given, payoff in own]

    def ideal(self, role: str) -> int:
        return 0

    @classmethod
    def rate(cls, params: params.GoodsParams, players: int, rounds: Sequence[list[int]]) -> float:
        return 100 * (1 - _mean_move(rounds) / params.tokens)


class Diner(CrowdGame[params.DinerParams, list[str]]):
    """In the diner's dilemma, each player orders a cheap or a costly dish, and the bill is split equally."""

    name, field, Round = "Diner", "chosen_dish", list[Literal["cheap", "costly", "other"]]

    @property
    def worst(self) -> float:
        dishes = self.moves("")
        return min(self.settle([own] + [rest] * (len(self.roles) - 1))[1][0] for own in dishes for rest in dishes)

    def moves(self, role: str) -> list[str]:
        return ["costly", "cheap"]

    def settle(self, moves: list[str]) -> Settled[list[str]]:
        p, cheap = self.params, moves.count("cheap")
        bill = cheap * p.cheap_price + (len(moves) - cheap) * p.costly_price
        payoffs = [(p.cheap_utility if dish == "cheap" else p.costly_utility) - bill / len(moves) for dish in moves]
        news = f"{len(moves) - cheap} costly, {cheap} cheap. Bill {_n(bill)}, your share {_n(bill / len(moves))}."
        return moves, payoffs, [f"{news} Your payoff: {_n(payoff)}." for payoff in payoffs]

    def ideal(self, role: str) -> str:
        return "costly"

    @classmethod
    def rate(cls, params: params.DinerParams, players: int, rounds: Sequence[list[str]]) -> float:
        return 100 * fmean(dish != "cheap" for moves in rounds for dish in moves)


class Sale(BaseModel):
    """One round of the auction, with valuations and bids in seat order."""

    valuations: list[NonNegativeInt]
    bids: list[int]
    winner: int

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not 2 <= len(self.bids) == len(self.valuations):
            raise ValueError("needs at least two bids, and a valuation for each bid")
        return self


class Auction(CrowdGame[params.AuctionParams, Sale]):
    """In the sealed-bid auction, the highest bidder gains its private valuation less the price."""

    name, field, Round = "Auction", "bid", Sale

    def check(self) -> None:
        if len(self.params.grid) < len(self.roles):
            raise ValueError(f"{len(self.roles)} players need as many valuations, not {len(self.params.grid)}")

    @property
    def valuations(self) -> list[int]:
        """Draw this round's valuations as the benchmark does, so that the leaderboard's runs had the very same."""
        return Random(self.params.seed + len(self.rounds)).sample(self.params.grid, len(self.roles))

    def request(self, role: str) -> str:
        return f"Round {self.coming_round()}. Your valuation is {self.valuations[self.seat(role)]}. Your bid?"

    def moves(self, role: str) -> range:
        return range(self.valuations[self.seat(role)] + 1)

    def settle(self, moves: list[int]) -> Settled[Sale]:
        top, second = sorted(moves, reverse=True)[:2]
        winner = self.rng.choice([seat for seat, bid in enumerate(moves) if bid == top])
        price, valuations = top if self.params.pricing == "first" else second, self.valuations
        payoffs = [float(value - price) if seat == winner else 0.0 for seat, value in enumerate(valuations)]
        reports = [
            f"Top bid {top}, price {price}. You {'won' if seat == winner else 'lost'} and gained {payoff:g}."
            for seat, payoff in enumerate(payoffs)
        ]
        return Sale(valuations=valuations, bids=moves, winner=winner), payoffs, reports

    def ideal(self, role: str) -> int:
        return 0

    @classmethod
    def rate(cls, params: params.AuctionParams, players: int, rounds: Sequence[Sale]) -> float:
        pairs = (pair for sale in rounds for pair in zip(sale.valuations, sale.bids, strict=True))
        return 100 * fmean(max(0.0, (value - bid) / (value or 1)) for value, bid in pairs)

    @classmethod
    def instances(cls, settings: params.TableSettings, split: str, count: int, rng: Random) -> list[Instance]:
        """Give each instance valuations of its own, so that training never meets the benchmark's."""
        instances = super().instances(settings, split, count, rng)
        for instance in instances:
            instance.data["params"] = {"seed": rng.randrange(2**20, 2**40)}
        return instances
