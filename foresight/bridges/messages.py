"""Read one chat message, as OpenAI, ShareGPT, axolotl and TRL write it."""

from dataclasses import dataclass
from typing import Any

from foresight.errors import UserError
from foresight.io import Record, fold_keys
from foresight.models.reasoning import strip_reasoning

_ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "model", "ai", "bot", "chatgpt"),
}
_TOOL_ROLES = ("tool", "function", "function_call", "tool_call", "tool_response", "observation", "ipython")
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("thinking", "reasoning", "redacted_thinking")
_TRAINING_MARKS = ("weight", "train", "training", "loss", "label")  # false makes a reply context only
_YES = ("true", "1", "1.0", "yes", "good", "desirable", "positive")
_NO = ("false", "0", "0.0", "no", "bad", "undesirable", "negative")
TOOL_CALLS = "tool calls are not read"
NOT_TEXT = "images, audio and files are not read"


class LeftOut(Exception):
    """Raised for a row that is well formed but cannot be learned from. Its text is the reason."""


@dataclass(frozen=True)
class Message:
    """A message has a speaker and a text. One that is `context_only` is read by the model and not imitated."""

    role: str
    text: str
    context_only: bool = False


def read_message(given: Any, place: str, ignored: set[str]) -> Message:
    """Read a message, whatever its role, and add the names of its unused fields to `ignored`."""
    if not isinstance(given, dict):
        raise UserError(f"{place}: expected a message, with `role` and `content`, got {str(given)[:60]!r}.")
    fields = fold_keys(given, place)
    role = _pop_first(fields, "role", "from")
    if not isinstance(role, str):
        raise UserError(f"{place}: a message needs a `role`.")
    role = role.strip().lower()
    if fields.get("tool_calls") or fields.get("function_call"):
        raise LeftOut(TOOL_CALLS)
    content = _pop_first(fields, "content", "value", "text", "parts")
    if content is None and not {key.strip().casefold() for key in given} & {"content", "value"}:
        raise UserError(f"{place}: a message needs `content`.")
    marks = [as_flag(fields.pop(name), f"{place}: `{name}`") for name in _TRAINING_MARKS if name in fields]
    masked = as_flag(fields.pop("masked", False), f"{place}: `masked`")
    ignored.update(f"a message's `{name}`" for name, value in fields.items() if not is_blank(value))
    return Message(role, _content_text(content, place, ignored), masked or not all(marks))


def spoken(text: str, ignored: set[str]) -> str:
    """Return a reply without any reasoning in it, which is never taken for speech."""
    if (said := strip_reasoning(text)) != text.strip():
        ignored.add("reasoning parts")
        return said
    return text


def chat_role(role: str, place: str) -> str:
    """Return `system`, `user` or `assistant` for another tool's name of that role."""
    if role in _TOOL_ROLES:
        raise LeftOut(TOOL_CALLS)
    for name, aliases in _ROLES.items():
        if role in aliases:
            return name
    raise UserError(f"{place}: unknown role {role[:60]!r}. Rename it `system`, `user` or `assistant`.")


def as_text(value: Any, place: str) -> str:
    """Return a string as it is, and a number as it is written."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UserError(f"{place}: expected text, got {str(value)[:60]!r}.")
    return str(value)


def as_flag(value: Any, place: str) -> bool:
    """Read a mark that says whether to learn from something. A doubtful one is refused, never taken as a yes."""
    word = str(value).strip().casefold()
    if word not in (*_YES, *_NO):
        raise UserError(f"{place} must be true or false (1 or 0), got {word[:60]!r}. Rename it if it means more.")
    return word in _YES


def is_blank(value: Any) -> bool:
    """Tell whether a field holds nothing, as an empty cell or an empty list does."""
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def _pop_first(fields: Record, *names: str) -> Any:
    return next((fields.pop(name) for name in names if name in fields), None)


def _content_text(content: Any, place: str, ignored: set[str]) -> str:
    """Parts are joined with nothing between them, as chat templates join them."""
    if content is None:
        return ""
    return "".join(_part_text(part, place, ignored) for part in (content if isinstance(content, list) else [content]))


def _part_text(part: Any, place: str, ignored: set[str]) -> str:
    if not isinstance(part, dict):
        return as_text(part, place)
    fields = fold_keys(part, place)
    kind = str(fields.pop("type", "text")).strip().casefold()
    if kind in _REASONING_PARTS or fields.get("thought"):
        ignored.add("reasoning parts")
        return ""
    if "tool" in kind or "function" in kind or any("function" in name for name in fields):
        raise LeftOut(TOOL_CALLS)
    if kind not in _TEXT_PARTS:
        raise LeftOut(NOT_TEXT)
    if not all(as_flag(fields.pop(name), f"{place}: `{name}`") for name in _TRAINING_MARKS if name in fields):
        raise LeftOut("a mark on a part of a message is not read")
    text = _pop_first(fields, "text", "value", "content")
    if text is None:
        raise UserError(f"{place}: a part of its content has no `text`.")
    ignored.update(f"a part's `{name}`" for name, value in fields.items() if not is_blank(value))
    return as_text(text, place)
