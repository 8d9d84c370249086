"""What an arena file says."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, StringConstraints, model_validator

from foresight.errors import suggest
from foresight.io import Section

CONVERSATION = "conversation"
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\n=]*\w[^\n=]*$", max_length=80)]


class SeatSpec(Section):
    """A seat of an arena has a name, and may have rules and a player of its own."""

    name: Name = Field(description="The others know the seat by this name, which is also its role.")
    rules: str = Field(default="", description="Only this seat is shown this text.")
    player: str | None = Field(
        default=None,
        description="This player takes the seat. By default MODEL does, untrained if the seat is the moderator's.",
    )
    temperature: NonNegativeFloat | None = Field(
        default=None, description="The seat's `player` samples at this temperature, by default the stage's."
    )


class ModeratorSpec(SeatSpec):
    """A moderator speaks in a conversation without playing, and may end it and score the seats."""

    name: Name = Field(default="Moderator", description="The seats know the moderator by this name.")
    speaks: Literal["turn", "round", "never"] = Field(
        default="round", description="The moderator speaks after each `turn`, after each `round`, or `never`."
    )
    visible_to: Literal["all"] | list[str] = Field(
        default="all", description="The seats with these names hear the moderator, or `all` do."
    )
    ending: str | None = Field(
        default=None,
        description="The moderator is asked this question after each turn or round, and a yes ends the game.",
    )
    scoring: str | None = Field(
        default=None,
        description="This tells the moderator what to look for as it scores each seat. Without it there are no "
        "rewards.",
    )


class Arena(Section):
    """An arena file names a game, its seats, and what they are told."""

    game: str = Field(
        default=CONVERSATION,
        description="The rules are those of conversation, chameleon, negotiation, pettingzoo:NAME or openspiel:NAME.",
    )
    rules: str = Field(default="", description="Every seat is shown this text first.")
    seats: list[SeatSpec] = Field(min_length=1, description="These are the seats, in the order in which they speak.")
    reply_tokens: PositiveInt | None = Field(
        default=None, description="A reply has at most this many tokens. By default the game decides."
    )
    topics: dict[str, Annotated[list[Name], Field(min_length=1)]] | None = Field(
        default=None, description="In Chameleon, these topics, each with its words, replace the shipped ones."
    )
    rounds: PositiveInt = Field(default=5, description="A conversation lasts at most this many rounds.")
    simultaneous: bool = Field(
        default=False, description="If true, nobody hears a round of a conversation before all have spoken."
    )
    private_messages: bool = Field(
        default=False, description="If true, a message that begins with @NAME reaches only NAME and the moderator."
    )
    moderator: ModeratorSpec | None = Field(default=None, description="A conversation may have this moderator.")

    @property
    def speakers(self) -> list[SeatSpec]:
        """List the seats, and then the moderator if there is one."""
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
