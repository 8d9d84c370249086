"""The table of training-row formats. Each row, whatever its format, becomes one seat's turns.

To read another format, add a line to `ROW_FORMATS`.
"""

from dataclasses import dataclass, replace
from typing import Any

from foresight.bridges.messages import NOT_TEXT, LeftOut, Message, as_text, chat_role, is_blank, read_message, spoken
from foresight.episode import Turn
from foresight.errors import UserError
from foresight.io import Record


@dataclass(frozen=True)
class RowFormat:
    """A row is in a format if it has one of the `prompt` fields and one of the `reply` fields.

    Either may hold text or a list of messages. Without `prompt`, the `reply` field holds the whole conversation.
    """

    name: str
    prompt: tuple[str, ...]
    reply: tuple[str, ...]

    def fields_in(self, record: Record) -> list[str]:
        """Return the fields that the row has of this format, the reply last, or none if it is in another."""
        found = [next((name for name in names if name in record), "") for names in (self.prompt, self.reply) if names]
        return found if all(found) else []


ROW_FORMATS = (  # the first that fits is taken
    RowFormat("messages", (), ("messages",)),
    RowFormat("ShareGPT", (), ("conversations", "conversation")),
    RowFormat("SPAG", ("query", "prompt"), ("target", "answer")),  # `target` is the utterance, not the secret word
    RowFormat("prompt and completion", ("prompt",), ("completion",)),
    RowFormat("Alpaca", ("instruction",), ("output", "response")),
    RowFormat(
        "question and answer",
        ("instruction", "question", "query", "prompt", "input"),
        ("answer", "response", "output", "completion", "target"),
    ),
)
PROMPT_FIELDS = frozenset(name for form in ROW_FORMATS for name in form.prompt)
REPLY_FIELDS = frozenset(name for form in ROW_FORMATS for name in form.reply)
CONVERSATION_FIELDS = frozenset(name for form in ROW_FORMATS if not form.prompt for name in form.reply)
_SYSTEM_FIELDS = ("system", "system_prompt")  # come before the prompt
_INPUT_FIELDS = ("input", "context")  # come after it
_MEDIA_FIELDS = ("image", "images", "audio", "audios", "video", "videos")


def row_fields(record: Record) -> list[str]:
    """Return the fields that hold a row's conversation, the reply last, or none if it is in no known format."""
    # In a table of several formats, a row leaves the columns of the others blank.
    filled = {name: value for name, value in record.items() if not is_blank(value)}
    return next((fields for row in (filled, record) for form in ROW_FORMATS if (fields := form.fields_in(row))), [])


def take_turns(record: Record, role: str, place: str, ignored: set[str]) -> list[Turn]:
    """Remove a row's conversation from `record`, and return it as the turns of `role`.

    The names of a message's unused fields are added to `ignored`. Raises `LeftOut` if there is nothing to learn.
    """
    if any(not is_blank(record.get(name)) for name in _MEDIA_FIELDS):
        raise LeftOut(NOT_TEXT)
    *prompt, reply = row_fields(record)
    if not prompt and not isinstance(record[reply], list):
        raise UserError(f"{place}: `{reply}` must be a list of messages.")
    messages = _take_prompt(record, prompt[0], place, ignored) if prompt else []
    messages += _messages(record.pop(reply), "assistant", f"{place}, `{reply}`", ignored)
    system = [text for text in _take_texts(record, _SYSTEM_FIELDS, place) if Message("system", text) not in messages]
    return _turns([*(Message("system", text) for text in system), *messages], role, ignored)


def _take_prompt(record: Record, field: str, place: str, ignored: set[str]) -> list[Message]:
    """As in TRL, replies within a prompt are context. As in LLaMA-Factory, those in Alpaca's `history` are learned."""
    asked = _messages(record.pop(field), "user", f"{place}, `{field}`", ignored)
    asked = [replace(message, context_only=True) if message.role == "assistant" else message for message in asked]
    asked += [Message("user", text) for text in _take_texts(record, _INPUT_FIELDS, place)]
    if all(is_blank(message.text) for message in asked):
        raise LeftOut("the prompt is empty")
    return [*_history(record.pop("history", []), f"{place}, `history`"), *asked]


def _take_texts(record: Record, names: tuple[str, ...], place: str) -> list[str]:
    values = {name: record.pop(name, None) for name in names}
    return [as_text(value, f"{place}, `{name}`") for name, value in values.items() if not is_blank(value)]


def _history(pairs: Any, place: str) -> list[Message]:
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise UserError(f"{place}: expected a list of [prompt, reply] pairs.")
    said = (line for pair in pairs for line in zip(("user", "assistant"), pair, strict=True))
    return [Message(role, as_text(text, place)) for role, text in said]


def _messages(value: Any, role: str, place: str, ignored: set[str]) -> list[Message]:
    """Plain text is one message, by `role`."""
    if not isinstance(value, list):
        return [Message(role, as_text(value, place))]
    messages = []
    for number, given in enumerate(value, 1):
        message = read_message(given, where := f"{place}, message {number}", ignored)
        messages.append(replace(message, role=chat_role(message.role, where)))
    return messages


def _turns(messages: list[Message], role: str, ignored: set[str]) -> list[Turn]:
    """Whatever comes between two replies, system messages included, becomes one user message."""
    turns: list[Turn] = []
    heard: list[str] = []
    for message in messages:
        if message.role != "assistant":
            heard += [message.text] if message.text else []
            continue
        seen, heard = "\n\n".join(heard), []
        if not turns and is_blank(seen):
            raise LeftOut("the prompt is empty")
        said, read_only = spoken(message.text, ignored), message.context_only
        turns.append(Turn(role=role, round=len(turns) + 1, observation=seen, text=said, context_only=read_only))
    if all(turn.context_only for turn in turns):
        raise LeftOut("there is no assistant message to learn from")
    if heard:
        ignored.add("messages after the last reply")
    return turns
