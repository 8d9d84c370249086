"""Read the body of a chat completion, and tell what a model said from a failure of its service."""

import json
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from foresight.errors import describe
from foresight.rollout.players.paid import ServiceFailure, is_cut_off
from foresight.runtime.paid_replies import PaidReply


class _Part(BaseModel):
    type: str = "text"
    text: Any = None
    refusal: Any = None


class _Message(BaseModel):
    content: Any = None  # as `str`, pydantic would refuse half an emoji
    refusal: Any = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None
    error: Any = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Any = None


def read_completion(body: bytes, player: str) -> PaidReply:
    """Returns the reply in an answer with the status 200, or raises a ServiceFailure that says what came instead."""
    text = body.decode("utf-8-sig", errors="replace")
    try:
        found = json.loads(text, strict=False)
    except ValueError:
        hint = "Its JSON is cut off or malformed." if text.lstrip().startswith("{") else "Does its URL end in /v1?"
        raise ServiceFailure(f"it did not answer with a chat completion. {hint}") from None
    if isinstance(found, dict):
        _check_no_error(found.get("error"))
    try:
        return _reply(_Completion.model_validate(found), player)
    except ValidationError as error:
        raise ServiceFailure(f"it did not answer with a chat completion ({describe(error)}): {text}") from None


def _check_no_error(error: Any) -> None:
    if error:
        raise ServiceFailure(str(error.get("message") or error if isinstance(error, dict) else error))


def _reply(completion: _Completion, player: str) -> PaidReply:
    choice, usage = completion.choices[0], completion.usage if isinstance(completion.usage, dict) else {}
    _check_no_error(choice.error)
    cut_off, said = is_cut_off(choice.finish_reason), _text(choice.message.content) or _text(choice.message.refusal)
    if not said and not choice.finish_reason:  # a model may end without a word, but then the service says that it did
        raise ServiceFailure("its answer has neither a reply nor a finish_reason.")
    counts = [usage.get(name) for name in ("prompt_tokens", "completion_tokens")]
    prompt_tokens, completion_tokens = (count if isinstance(count, int) else 0 for count in counts)
    return PaidReply(player, said, cut_off, prompt_tokens, completion_tokens)


def _text(content: Any) -> str:
    """Joins a list of parts, without those that are not speech, such as reasoning."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "".join(map(_text, content))
    part = _Part.model_validate(content)
    return _text(part.text or part.refusal) if part.type in ("text", "output_text", "refusal") else ""
