"""The games' parameters, with the leaderboard's values as defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from foresight.config.settings import Share
from foresight.io import Section

Amount = Annotated[int, Field(ge=0, le=10_000)]  # legal replies are listed one by one


class GuessParams(Section):
    min: Amount = 0
    max: Amount = 100
    ratio: NonNegativeFloat = 2 / 3

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        return self


class BarParams(Section):
    ratio: Share = 0.6
    max: float = 10
    min: float = 0
    home: float = 5
    mode: Literal["implicit", "explicit"] = "implicit"


class GoldParams(Section):
    gold: Amount = Field(default=100, ge=1)


class GoodsParams(Section):
    tokens: Amount = Field(default=20, ge=1)
    ratio: NonNegativeFloat = 2


class DinerParams(Section):
    cheap_price: float = 10
    cheap_utility: float = 15
    costly_price: float = 20
    costly_utility: float = 20


class AuctionParams(Section):
    valuation_min: Amount = 0
    valuation_max: Amount = 200
    valuation_step: PositiveInt = 10
    seed: int = 42
    pricing: Literal["first", "second"] = "first"

    @property
    def grid(self) -> range:
        return range(self.valuation_min, self.valuation_max + 1, self.valuation_step)


class BattleParams(Section):
    hit_rates: list[Annotated[int, Field(ge=0, le=100)]] | None = None
    max_turns: PositiveInt = 20

    def rates(self, players: int) -> list[int]:
        """By default evenly spread from 35 to 80."""
        return self.hit_rates or [round(35 + 45 * seat / (players - 1)) for seat in range(players)]


class TableSettings(Section):
    players: int = Field(default=10, ge=2, le=100)
    rounds: PositiveInt = 20
    persona: str | None = None
    chain_of_thought: bool = False
    guess: GuessParams = GuessParams()
    bar: BarParams = BarParams()
    dollar: GoldParams = GoldParams()
    goods: GoodsParams = GoodsParams()
    diner: DinerParams = DinerParams()
    auction: AuctionParams = AuctionParams()
    battle: BattleParams = BattleParams()
    pirate: GoldParams = GoldParams()
