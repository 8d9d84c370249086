"""Write episodes as ChatArena's message histories, and read such histories back."""

import ast
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints, field_validator

from foresight.episode import Episode, Turn
from foresight.errors import UserError
from foresight.games import relayed
from foresight.io import Record, parse
from foresight.io.notices import listed, notice_once
from foresight.io.sources import read_dataset_file

COLUMNS = ("agent_name", "content", "turn", "timestamp", "visible_to", "msg_type")
_NARRATOR = "Moderator"  # ChatArena's name for the environment


@dataclass(eq=False)
class _Said:
    speaker: str
    text: str
    audience: list[str]
    preceded_by: "list[_Said]" = field(default_factory=list)  # what the narrator told seats before they heard this


def to_history(episode: Episode) -> list[Record]:
    """Return an episode as ChatArena's messages.

    An utterance is visible to those who heard it. All else that a seat was shown is the narrator's, to it alone.
    """
    if any(turn.context_only for turn in episode.turns):
        raise UserError(f"{episode.id} has a turn that is context only, which ChatArena cannot mark. Use `chat`.")
    utterances: list[_Said] = []
    unheard: dict[str, list[_Said]] = {turn.role: [] for turn in episode.turns}
    for turn in episode.turns:
        own, told = _Said(turn.role, turn.text, [turn.role]), list[str]()
        for line in turn.observation.split("\n") if turn.observation else []:
            heard = next((said for said in unheard[turn.role] if relayed(said.speaker, said.text) == line), None)
            if heard is None:
                told.append(line)
                continue
            unheard[turn.role].remove(heard)
            heard.audience.append(turn.role)
            heard.preceded_by += _narrated(told, turn.role)
            told = []
        own.preceded_by = _narrated(told, turn.role)
        utterances.append(own)
        unheard = {role: [] if role == turn.role else [*waiting, own] for role, waiting in unheard.items()}
    messages = [message for said in utterances for message in (*said.preceded_by, said)]
    return [_row(number, message, len(unheard)) for number, message in enumerate(messages)]


def _narrated(lines: list[str], role: str) -> list[_Said]:
    return [_Said(_NARRATOR, "\n".join(lines), [role])] if lines else []


def _row(number: int, message: _Said, seats: int) -> Record:
    """Episodes have no clock, so the timestamps only count."""
    visible_to = "all" if len(message.audience) == seats > 1 else message.audience
    return dict(zip(COLUMNS, (message.speaker, message.text, number, str(number), visible_to, "text"), strict=True))


class _Message(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    agent_name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    content: str
    turn: int
    visible_to: list[str]

    @field_validator("visible_to", mode="before")
    @classmethod
    def _names(cls, names: object) -> object:
        """CSV has a list in Python's notation."""
        if not isinstance(names, str):
            return names
        names = names.strip()
        try:
            return ast.literal_eval(names[:10_000]) if names.startswith("[") else [names]
        except (SyntaxError, MemoryError, RecursionError) as error:
            raise ValueError("expected `all`, a name or a list of names") from error

    def reaches(self, name: str) -> bool:
        """Tell whether the player called `name` saw this message."""
        return self.visible_to == ["all"] or name in self.visible_to


def read_history(path: Path) -> list[Turn]:
    """Return each player's messages, with what it had newly seen. Messages of one turn are simultaneous."""
    messages = [parse(_Message, row, place) for place, row in read_dataset_file(path, COLUMNS)]
    _unify_names(messages)
    unread: dict[str, list[_Message]] = {m.agent_name: [] for m in messages if m.agent_name != _NARRATOR}
    turns, spoken = [], Counter[str]()
    for message in messages:
        name = message.agent_name
        if name != _NARRATOR:
            seen = [m for m in unread[name] if m.turn < message.turn or m.agent_name == _NARRATOR]
            unread[name] = [m for m in unread[name] if m.turn >= message.turn and m.agent_name != _NARRATOR]
            lines = (m.content if m.agent_name == _NARRATOR else relayed(m.agent_name, m.content) for m in seen)
            spoken[name] += 1
            said = message.content.partition("<EOS>")[0].strip()
            news = "\n".join(lines)
            turns.append(Turn(role=name, round=spoken[name], observation=news, text=said, context_only=not said))
        for listener in unread:
            unread[listener] += [message] * (listener != name and message.reaches(listener))
    if all(turn.context_only for turn in turns):
        raise UserError(f"{path} has no message by a player.")
    if empty := sum(turn.context_only for turn in turns):
        notice_once(f"{path}: {empty} of {len(turns)} messages by players are empty, and are not imitated.")
    if strangers := {name for m in messages for name in m.visible_to} - {"all", _NARRATOR, *unread}:
        notice_once(f"{path}: `visible_to` names {listed(map(repr, sorted(strangers)))}, but no such player speaks.")
    return turns


def _unify_names(messages: list[_Message]) -> None:
    """Spell each name in one way, or `ALL` would reach nobody and `moderator` would be imitated."""
    spelling = {"all": "all", _NARRATOR.casefold(): _NARRATOR}
    for message in messages:
        message.agent_name = spelling.setdefault(message.agent_name.casefold(), message.agent_name)
    for message in messages:
        message.visible_to = [spelling.get(name.strip().casefold(), name) for name in message.visible_to]
