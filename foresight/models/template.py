"""Run a chat template on placeholders, to learn the text that it writes around each message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from foresight.errors import UserError
from foresight.models.reasoning import Marks

_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role | capitalize }}:\n{{ m.content }}"
    "{{ eos_token if m.role == 'assistant' else '' }}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{{ '\n' }}{% endif %}"
)
_TODAY = datetime(2024, 7, 26)  # some templates write the date, and ids must not change overnight
# Templates can be handed only plain data, so transformers' clock is shadowed from within the template.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace('%{code}', '{_TODAY:%{code}}')" for code in "aAbBdHIjmMpSyYzZ")
    + " | replace('%-d', '26') | replace('%-m', '7') | replace('%e', '26') | replace('%F', '2024-07-26') }}"
    + "{% endmacro %}\n"
)
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "thought")
_FIRST, _REPLY, _LAST, _THOUGHT = "FIRSTMARK", "REPLYMARK", "LASTMARK", "PRIVATEMARK"


class ChatTemplateError(UserError):
    """A model's chat template cannot be followed. The message says why."""


class Template:
    """A tokenizer's chat template, or a plain one if it has none, with thinking on or off and a fixed date."""

    def __init__(self, tokenizer: Any, thinking: bool) -> None:
        self.tokenizer = tokenizer
        self.thinking = thinking
        self.text: str = tokenizer.chat_template or _PLAIN_TEMPLATE
        self.controls: dict[str, int] = {
            token.content: token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special or re.fullmatch(r"<.+>|\[.+\]", token.content)
        }
        self.control = re.compile("|".join(map(re.escape, sorted(self.controls, key=len)[::-1])) or "(?!)")
        self.marks = Marks.known([self.text, *self.controls])
        self._options: dict[str, Any] = {"enable_thinking": thinking, "thinking": thinking}
        # The templates of some vision models read a message only as a list of parts.
        self._as_parts = False
        self._as_parts = _FIRST not in (self._attempt([_FIRST]) or "")
        # Mistral's switch is an effort, which it writes as "none" unless one is asked for.
        if thinking and re.search(r"reasoning_effort\W+none", self.render([_FIRST])):
            self._options["reasoning_effort"] = "high"

    def render(self, texts: Sequence[str], reasoning: str | None = None, **options: Any) -> str:
        """Return the template's own text for messages that alternate, from the user's on.

        A chat that ends with the user's gets the generation prompt. `reasoning` belongs to the last message.
        """
        messages: list[dict[str, Any]] = [
            {"role": ("user", "assistant")[i % 2], "content": [{"type": "text", "text": t}] if self._as_parts else t}
            for i, t in enumerate(texts)
        ]
        messages[-1] |= dict.fromkeys(_REASONING_FIELDS, reasoning) if reasoning else {}
        options = self._options | {"add_generation_prompt": len(texts) % 2 == 1} | options
        try:
            return self.tokenizer.apply_chat_template(
                messages,
                chat_template=_FIXED_CLOCK + self.text,
                tokenize=False,
                date_string=f"{_TODAY:%d %b %Y}",
                **options,
            )
        except (TemplateError, TypeError, ValueError, LookupError, ArithmeticError) as error:
            raise ChatTemplateError(f"it fails on a chat of user and assistant messages: {error}") from error

    def _attempt(self, texts: Sequence[str], reasoning: str | None = None) -> str | None:
        """None if the template turns this form of a chat down, which is how it says that it has no use for it."""
        try:
            return self.render(texts, reasoning)
        except ChatTemplateError:
            return None

    def around_reasoning(self) -> tuple[str, str] | None:
        """Return the text from a user's message to the reasoning, and from there to the reply, if any is written."""
        pieces = re.split(f"{_FIRST}|{_THOUGHT}|{_REPLY}", self._attempt([_FIRST, _REPLY], _THOUGHT) or "")
        return (pieces[1], pieces[2]) if len(pieces) == 4 else None

    def has_switch(self) -> bool:
        """Return whether the template writes another prompt with thinking on than with thinking off."""
        return self.render([_FIRST]) != Template(self.tokenizer, not self.thinking).render([_FIRST])


@dataclass(frozen=True)
class Wrapping:
    """The text around a reply: header + lead + reply + tail + end. The prompt stops after the header."""

    header: str  # it also closes the user's message
    lead: str  # such as a space, or the close of a reasoning block that the header opened
    tail: str
    end: str  # a special token

    def around(self, reply: str) -> str:
        """Return the reply with all this text around it."""
        return self.header + self.lead + reply + self.tail + self.end


@dataclass(frozen=True)
class Frame:
    """All that a template writes: opening + user + past + bridge + user + ... + newest."""

    opening: str
    past: Wrapping  # of an earlier reply
    bridge: str  # from a reply's end to the user's next message
    newest: Wrapping  # of the reply that is being written
    within_reply: frozenset[str]  # special tokens that end the reasoning, and so cannot end the turn


def learn_frame(template: Template) -> Frame:
    """Return the template's frame. That it holds for other chats too is for `check_chat` to say."""
    opening, past_header, after_past, header = _between(template, [_FIRST, _REPLY, _LAST])
    _, last_header, after_last = _between(template, [_FIRST, _REPLY])
    _, after_reasoning = template.around_reasoning() or ("", "")
    within_reply = frozenset(template.control.findall(after_reasoning))
    # gpt-oss and OLMo end the newest reply with another token than earlier ones, and GLM writes none after it.
    ends = [end for end in template.control.finditer(after_last) if end.group() not in within_reply]
    past_ends = list(template.control.finditer(after_past))
    if not past_ends:
        raise ChatTemplateError("it does not end a reply with a special token, so sampling would not know when to stop")
    end = ends[0] if ends else past_ends[0]
    past_end = next((other for other in past_ends if other.group() == end.group()), past_ends[0])

    header, lead = _header_and_lead(template, header, [past_header, last_header], after_reasoning)
    newest = Wrapping(header, lead, end.string[: end.start()], end.group())
    # With thinking off, an earlier reply keeps the header that it was sampled under, empty think block and all.
    past_start = _split_off_spaces(past_header, "") if template.thinking else (header, lead)
    past = Wrapping(*past_start, after_past[: past_end.start()], past_end.group())
    return Frame(opening, past, after_past[past_end.end() :], newest, within_reply)


def _between(template: Template, placeholders: list[str]) -> list[str]:
    pieces = re.split(f"({'|'.join(placeholders)})", template.render(placeholders))
    if pieces[1::2] != placeholders:
        raise ChatTemplateError("it does not write each message once, in order")
    return pieces[::2]


def _header_and_lead(template: Template, header: str, written: list[str], after_reasoning: str) -> tuple[str, str]:
    """`header` is the generation prompt's, and `written` holds those that the template puts before given replies."""
    leads = [text.removeprefix(header) for text in written if text.startswith(header)]
    if close := template.marks.close_for(header):
        leads += [after_reasoning, f"\n{close}\n\n" if header.endswith("\n") else close]
        leads = [lead for lead in leads if close in lead]
    lead = leads[0] if leads else ""
    lacks_prompt = template.render([_FIRST]) == template.render([_FIRST], add_generation_prompt=False)
    # The prompt goes on up to the answer, unless that would take away the model's chance to think.
    if lead.strip() and (not template.thinking or (lacks_prompt and not template.marks.occur_in(lead))):
        header, lead = header + lead, ""
    return _split_off_spaces(header, lead)


def _split_off_spaces(header: str, lead: str) -> tuple[str, str]:
    """Tokenizers join a space to the word after it, so a prompt must not end with one."""
    kept = header.rstrip(" ")
    return kept, header[len(kept) :] + lead
