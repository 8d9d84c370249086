"""What an arena file says, in our own format or in ChatArena's."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt, StringConstraints, model_validator

from foresight.errors import UserError, suggest
from foresight.io import Record, Section, parse, setting

CONVERSATION = "conversation"
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\n=]*\w[^\n=]*$", max_length=80)]
Topics = dict[str, Annotated[list[Name], Field(min_length=1)]]


class SeatSpec(Section):
    """A seat of an arena has a name, and may have rules and a player of its own."""

    name: Name = Field(description="The others know the seat by this name, which is also its role.")
    rules: str = setting("", "Only this seat is shown this text.")
    player: str | None = setting(None, "Who takes the seat; default: MODEL, untrained if it is the moderator's.")
    temperature: NonNegativeFloat | None = setting(None, "That player's temperature; default: the stage's.")


class ModeratorSpec(SeatSpec):
    """A moderator speaks in a conversation without playing, and may end it and score the seats."""

    name: Name = setting("Moderator", "The seats know the moderator by this name.")
    speaks: Literal["turn", "round", "never"] = setting("round", "Speaks after each `turn` or `round`, or `never`.")
    visible_to: Literal["all"] | list[str] = setting("all", "The seats that hear the moderator, or `all`.")
    ending: str | None = setting(None, "A question for the moderator after each turn or round. A yes ends the game.")
    scoring: str | None = setting(None, "What the moderator scores each seat on. Without it there are no rewards.")


class Arena(Section):
    """An arena file names a game, its seats, and what they are told."""

    game: str = setting(CONVERSATION, "conversation, chameleon, negotiation, pettingzoo:NAME or openspiel:NAME.")
    rules: str = setting("", "Every seat is shown this text first.")
    seats: list[SeatSpec] = Field(min_length=1, description="These are the seats, in the order in which they speak.")
    reply_tokens: PositiveInt | None = setting(None, "Maximum tokens per reply; default: the game's own limit.")
    topics: Topics | None = setting(None, "Chameleon's topics, each with its words, in place of the shipped ones.")
    rounds: PositiveInt = setting(5, "A conversation lasts at most this many rounds.")
    simultaneous: bool = setting(False, "Nobody hears a round of a conversation before all have spoken.")
    private_messages: bool = setting(False, "A message that begins with @NAME reaches only NAME and the moderator.")
    moderator: ModeratorSpec | None = setting(None, "A conversation may have this moderator.")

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


class _Backend(BaseModel):
    backend_type: str
    model: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None


class _Player(BaseModel):
    name: str
    role_desc: str = ""
    backend: _Backend | None = None


class _Moderator(_Player):
    name: str = "Moderator"
    terminal_condition: str | None = None
    scoring: str | None = None  # ours


class _Environment(BaseModel):
    env_type: str
    parallel: bool = False
    topic_codes: dict[str, list[str]] | None = None
    moderator: _Moderator | None = None
    moderator_visibility: str | list[str] = "all"
    moderator_period: Literal["turn", "round"] | None = None


class _Config(BaseModel):
    global_prompt: str | None = None
    players: list[_Player]
    environment: _Environment


def from_chatarena(content: Record, place: str) -> Record:
    """Translate a ChatArena config into an arena. Each seat's `player` is its backend, used only on request."""
    config = parse(_Config, content, place)
    environment, moderator = config.environment, config.environment.moderator
    speakers = [*config.players, *([moderator] if moderator else [])]
    limits = [speaker.backend.max_tokens for speaker in speakers if speaker.backend and speaker.backend.max_tokens]
    arena: Record = {
        "game": environment.env_type.removeprefix("moderated_"),
        "rules": config.global_prompt or "",
        "seats": [*map(_seat, config.players)],
        "reply_tokens": max(limits, default=None),
    }
    if arena["game"] == "chameleon":
        arena["topics"] = environment.topic_codes
    if arena["game"] == CONVERSATION:
        arena["simultaneous"] = environment.parallel
    if environment.env_type == "moderated_conversation":
        if moderator is None:
            raise UserError(f"{place}: a moderated_conversation needs environment.moderator.")
        seen_by = environment.moderator_visibility
        arena["moderator"] = _seat(moderator) | {
            "speaks": environment.moderator_period or ("round" if environment.parallel else "turn"),
            "visible_to": [seen_by] if isinstance(seen_by, str) and seen_by != "all" else seen_by,
            "ending": moderator.terminal_condition,
            "scoring": moderator.scoring,
        }
    return arena


def _seat(player: _Player) -> Record:
    seat: Record = {"name": player.name, "rules": player.role_desc}
    if backend := player.backend:
        known = {
            "openai-chat": f"openai:{backend.model or 'gpt-3.5-turbo'}",  # ChatArena's default
            "transformers:conversational": backend.model,
        }
        seat |= {"player": known.get(backend.backend_type, backend.backend_type), "temperature": backend.temperature}
    return seat
