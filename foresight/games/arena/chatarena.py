"""ChatArena's config files, as arenas."""

from typing import Literal

from pydantic import BaseModel

from foresight.errors import UserError
from foresight.games.arena.file import CONVERSATION
from foresight.io import Record, parse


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
