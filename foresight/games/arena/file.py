"""What an arena file says."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, StringConstraints, model_validator

from foresight.errors import suggest
from foresight.io import Section

CONVERSATION = "conversation"
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\n=]*\w[^\n=]*$", max_length=80)]


class SeatSpec(Section):
    name: Name
    rules: str = ""  # for its eyes only
    player: str | None = None  # by default MODEL
    temperature: NonNegativeFloat | None = None  # of `player`


class ModeratorSpec(SeatSpec):
    name: Name = "Moderator"
    speaks: Literal["turn", "round", "never"] = "round"  # after each
    visible_to: Literal["all"] | list[str] = "all"
    ending: str | None = None  # a question; yes ends the game
    scoring: str | None = None  # what to look for


class Arena(Section):
    game: str = CONVERSATION
    rules: str = ""
    seats: list[SeatSpec] = Field(min_length=1)
    reply_tokens: PositiveInt | None = None
    topics: dict[str, Annotated[list[Name], Field(min_length=1)]] | None = None  # for Chameleon
    rounds: PositiveInt = 5
    simultaneous: bool = False
    private_messages: bool = False
    moderator: ModeratorSpec | None = None

    @property
    def speakers(self) -> list[SeatSpec]:
        return [*self.seats, *([self.moderator] if self.moderator else [])]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [speaker.name for speaker in self.speakers]
        folded = [name.casefold() for name in names]
        if twice := [name for name in names if folded.count(name.casefold()) > 1]:
            raise ValueError(f"two seats are called {twice[0]!r}")
        for name in self.moderator.visible_to if self.moderator and self.moderator.visible_to != "all" else []:
            if name.strip().casefold() not in folded:
                raise ValueError(f"the moderator is visible to {name!r}, who has no seat. {suggest(name, names)[:-1]}")
        own = {CONVERSATION: {"rounds", "simultaneous", "private_messages", "moderator"}, "chameleon": {"topics"}}
        for game, keys in own.items():
            if game != self.game.casefold() and (idle := keys & self.model_fields_set):
                raise ValueError(f"`{min(idle)}` is only for `game: {game}`")
        return self
