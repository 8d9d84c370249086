"""The games' parameters, with the leaderboard's values as defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from foresight.config.settings import Share
from foresight.io import Section

Amount = Annotated[int, Field(ge=0, le=10_000)]  # legal replies are listed one by one


class GuessParams(Section):
    """In Guess, each player picks a number, and the one nearest to a multiple of the average wins."""

    min: Amount = Field(default=0, description="This is the least number that a player may pick.")
    max: Amount = Field(default=100, description="This is the greatest number that a player may pick.")
    ratio: NonNegativeFloat = Field(default=2 / 3, description="The target is the average pick times this ratio.")

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        return self


class BarParams(Section):
    """In Bar, each player stays at home or goes to a bar that is fun only if it is not too full."""

    ratio: Share = Field(default=0.6, description="The bar is too full if more than this share of the players go.")
    max: float = Field(default=10, description="A player has this much fun in a bar that is not too full.")
    min: float = Field(default=0, description="A player has this much fun in a bar that is too full.")
    home: float = Field(default=5, description="A player has this much fun at home.")
    mode: Literal["implicit", "explicit"] = Field(
        default="implicit",
        description="With `implicit`, only those who went learn how full the bar was; `explicit` tells those at home"
        " too.",
    )


class GoldParams(Section):
    """In Dollar and in Pirate, the players divide an amount of gold."""

    gold: Amount = Field(default=100, ge=1, description="The players divide this much gold.")


class GoodsParams(Section):
    """In Goods, each player gives tokens to a pot that is multiplied and shared by all."""

    tokens: Amount = Field(default=20, ge=1, description="Each player gets this many new tokens in each round.")
    ratio: NonNegativeFloat = Field(default=2, description="The pot is multiplied by this before it is shared.")


class DinerParams(Section):
    """In Diner, each player orders a cheap or a costly dish, and the bill is split equally."""

    cheap_price: float = Field(default=10, description="The cheap dish adds this much to the bill.")
    cheap_utility: float = Field(default=15, description="The cheap dish is worth this much to whoever orders it.")
    costly_price: float = Field(default=20, description="The costly dish adds this much to the bill.")
    costly_utility: float = Field(default=20, description="The costly dish is worth this much to whoever orders it.")


class AuctionParams(Section):
    """In Auction, each player makes a sealed bid for an item that has a private valuation."""

    valuation_min: Amount = Field(default=0, description="No valuation is lower than this.")
    valuation_max: Amount = Field(default=200, description="No valuation is higher than this.")
    valuation_step: PositiveInt = Field(default=10, description="The possible valuations lie this far apart.")
    seed: int = Field(
        default=42, description="This seed draws the valuations. The default gives the benchmark's own, in every run."
    )
    pricing: Literal["first", "second"] = Field(
        default="first",
        description="The winner pays the highest bid with `first`, and the second highest with `second`.",
    )

    @property
    def grid(self) -> range:
        """Return the valuations that can be drawn."""
        return range(self.valuation_min, self.valuation_max + 1, self.valuation_step)


class BattleParams(Section):
    """In Battle, the players shoot in turn until one is left."""

    hit_rates: list[Annotated[int, Field(ge=0, le=100)]] | None = Field(
        default=None,
        description="These are the players' hit rates, in percent. By default they are evenly spread from 35 to 80.",
    )
    max_turns: PositiveInt = Field(default=20, description="The battle ends after this many shots in all.")

    def rates(self, players: int) -> list[int]:
        """Return each seat's hit rate in percent. By default they are evenly spread from 35 to 80."""
        return self.hit_rates or [round(35 + 45 * seat / (players - 1)) for seat in range(players)]


class TableSettings(Section):
    """These settings, under `gamabench`, describe the table and hold each game's parameters."""

    players: int = Field(default=10, ge=2, le=100, description="This many players sit at the table.")
    rounds: PositiveInt = Field(default=20, description="Each game but Battle and Pirate lasts this many rounds.")
    persona: str | None = Field(default=None, description="Every player is shown this text before the rules.")
    chain_of_thought: bool = Field(
        default=False, description="If true, players are asked for an `explanation` before the move."
    )
    guess: GuessParams = Field(default=GuessParams(), description="These are the parameters of Guess.")
    bar: BarParams = Field(default=BarParams(), description="These are the parameters of Bar.")
    dollar: GoldParams = Field(default=GoldParams(), description="These are the parameters of Dollar.")
    goods: GoodsParams = Field(default=GoodsParams(), description="These are the parameters of Goods.")
    diner: DinerParams = Field(default=DinerParams(), description="These are the parameters of Diner.")
    auction: AuctionParams = Field(default=AuctionParams(), description="These are the parameters of Auction.")
    battle: BattleParams = Field(default=BattleParams(), description="These are the parameters of Battle.")
    pirate: GoldParams = Field(default=GoldParams(), description="These are the parameters of Pirate.")
