"""The games' parameters, with the leaderboard's values as defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from foresight.config.settings import Share
from foresight.io import Section, setting

Amount = Annotated[int, Field(ge=0, le=10_000)]  # legal replies are listed one by one
Percent = Annotated[int, Field(ge=0, le=100)]


class GuessParams(Section):
    """In Guess, each player picks a number, and the one nearest to a multiple of the average wins."""

    min: Amount = setting(0, "This is the least number that a player may pick.")
    max: Amount = setting(100, "This is the greatest number that a player may pick.")
    ratio: NonNegativeFloat = setting(2 / 3, "The target is the average pick times this ratio.")

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        return self


class BarParams(Section):
    """In Bar, each player stays at home or goes to a bar that is fun only if it is not too full."""

    ratio: Share = setting(0.6, "The bar is too full if more than this share of the players go.")
    max: float = setting(10, "A player has this much fun in a bar that is not too full.")
    min: float = setting(0, "A player has this much fun in a bar that is too full.")
    home: float = setting(5, "A player has this much fun at home.")
    mode: Literal["implicit", "explicit"] = setting("implicit", "`explicit` also tells those at home how full it was.")


class GoldParams(Section):
    """In Dollar and in Pirate, the players divide an amount of gold."""

    gold: Amount = setting(100, "The players divide this much gold.", ge=1)


class GoodsParams(Section):
    """In Goods, each player gives tokens to a pot that is multiplied and shared by all."""

    tokens: Amount = setting(20, "Each player gets this many new tokens in each round.", ge=1)
    ratio: NonNegativeFloat = setting(2, "The pot is multiplied by this before it is shared.")


class DinerParams(Section):
    """In Diner, each player orders a cheap or a costly dish, and the bill is split equally."""

    cheap_price: float = setting(10, "The cheap dish adds this much to the bill.")
    cheap_utility: float = setting(15, "The cheap dish is worth this much to whoever orders it.")
    costly_price: float = setting(20, "The costly dish adds this much to the bill.")
    costly_utility: float = setting(20, "The costly dish is worth this much to whoever orders it.")


class AuctionParams(Section):
    """In Auction, each player makes a sealed bid for an item that has a private valuation."""

    valuation_min: Amount = setting(0, "No valuation is lower than this.")
    valuation_max: Amount = setting(200, "No valuation is higher than this.")
    valuation_step: PositiveInt = setting(10, "The possible valuations lie this far apart.")
    seed: int = setting(42, "Draws the valuations. The default gives the benchmark's own, in every run.")
    pricing: Literal["first", "second"] = setting("first", "The winner pays the `first` or `second` highest bid.")

    @property
    def price(self) -> str:
        """Say what the winner pays."""
        return "their own bid" if self.pricing == "first" else "the second highest bid"

    @property
    def grid(self) -> range:
        """Return the valuations that can be drawn."""
        return range(self.valuation_min, self.valuation_max + 1, self.valuation_step)


class BattleParams(Section):
    """In Battle, the players shoot in turn until one is left."""

    hit_rates: list[Percent] | None = setting(None, "Hit rates in percent; default: evenly spread from 35 to 80.")
    max_turns: PositiveInt = setting(20, "The battle ends after this many shots in all.")

    def rates(self, players: int) -> list[int]:
        """Return each seat's hit rate in percent. By default they are evenly spread from 35 to 80."""
        return self.hit_rates or [round(35 + 45 * seat / (players - 1)) for seat in range(players)]


class TableSettings(Section):
    """The table, and each game's parameters."""

    players: int = setting(10, "This many players sit at the table.", ge=2, le=100)
    rounds: PositiveInt = setting(20, "Each game but Battle and Pirate lasts this many rounds.")
    persona: str | None = setting(None, "Every player is shown this text before the rules.")
    chain_of_thought: bool = setting(False, "Ask for an `explanation` before the move.")
    guess: GuessParams = GuessParams()
    bar: BarParams = BarParams()
    dollar: GoldParams = GoldParams()
    goods: GoodsParams = GoodsParams()
    diner: DinerParams = DinerParams()
    auction: AuctionParams = AuctionParams()
    battle: BattleParams = BattleParams()
    pirate: GoldParams = GoldParams()
