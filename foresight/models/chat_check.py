"""Check, when a model is opened, that our rendering and parsing of a short chat equal its template's."""

import copy
import sys

from foresight.models.chat import Chat, View
from foresight.models.template import ChatTemplateError, Template
from foresight.runtime import notice_once

# Three exchanges, since a frame is learnt from fewer, and a template may count them.
_CHAT = ("The rules.\n\nYour turn:", "It is red.", "Listener: more", "Big, and round", "Once more?", "It is hot.")
_SECRET = "The word is kettle."
_SHOWN = 40  # characters on each side of a difference


def check_chat(chat: Chat) -> None:
    """Raise `ChatTemplateError` unless the text, the ids and the parsing of a short chat are the template's own."""
    text = _check_text(chat)
    _check_ids(chat, text)
    _check_speech(chat)
    if around := chat.template.around_reasoning():
        _check_privacy(chat, *around)
    elif chat.thinking:
        _check_switch(chat.template)


def _check_text(chat: Chat) -> str:
    """Returns our text. It may differ in empty reasoning blocks, which we add and keep where templates drop them."""
    frame, bare = chat.frame, chat.template.marks.without_tags
    exchanges = zip(_CHAT[:-2:2], _CHAT[1:-2:2], strict=True)
    history = frame.opening + "".join(seen + frame.past.around(said) + frame.bridge for seen, said in exchanges)
    ours = history + _CHAT[-2] + frame.newest.around(_CHAT[-1])
    prompt, whole = bare(chat.template.render(_CHAT[:-1])), bare(chat.template.render(_CHAT))
    said = bare(ours.removesuffix(frame.newest.end))  # what follows a last reply is never read
    for our_text, its_text in ((said[: len(prompt)], prompt), (said, whole[: len(said)])):
        if our_text != its_text:
            difference = _difference(our_text, its_text)
            raise ChatTemplateError(f"it does not write every turn in the same way: {difference}")
    return ours


def _check_ids(chat: Chat, text: str) -> None:
    """The ids are compared as text, because a token of the whole chat may span the end of a prompt."""
    roomy = copy.copy(chat)
    roomy.context = sys.maxsize
    view = View(roomy)
    for seen, said in zip(_CHAT[::2], _CHAT[1::2], strict=True):
        view.show(seen, 0)
        view.record(chat.encode_reply(said), said)
    ours, its = chat.decode(view.row), chat.decode(chat.tokenizer.encode(text, add_special_tokens=False))
    if ours != its:
        raise ChatTemplateError(f"its tokenizer reads a chat otherwise turn by turn: {_difference(ours, its)}")
    if view.row[-1] != chat.end_id:
        raise ChatTemplateError(f"its tokenizer does not read {chat.frame.newest.end} after a reply as one token")


def _check_speech(chat: Chat) -> None:
    heard = chat.visible_text(chat.encode_reply(_CHAT[-1]))
    if heard != _CHAT[-1]:
        raise ChatTemplateError(f"the reply {_CHAT[-1]!r} would be heard as {heard!r}")


def _check_privacy(chat: Chat, before: str, after: str) -> None:
    """`before` and `after` are what the template writes around reasoning, which may be whole or cut off."""
    header = chat.frame.newest.header
    start = before.removeprefix(header)
    for rest, speech in ((after + _CHAT[-1], _CHAT[-1]), ("", "")):
        text = start + _SECRET + rest
        if before.startswith(header):
            private = chat.visible_text(chat.tokenizer.encode(text, add_special_tokens=False)) == speech
        else:  # our prompt has gone past the place for reasoning, but a model may open it again
            private = _SECRET not in chat.template.marks.speech(text)
        if not private:
            raise ChatTemplateError(
                f"its reasoning, which it writes as {start + '...' + after!r}, cannot be told apart from speech, "
                "and the other seats would hear it"
            )


def _check_switch(template: Template) -> None:
    """For a template that never writes reasoning itself, with thinking on."""
    if any(mark in template.text or mark in template.controls for pair in template.marks.tags for mark in pair):
        return
    if template.has_switch():
        raise ChatTemplateError(
            "it asks for reasoning, but has no marks by which that can be told apart from speech, and the other "
            "seats would hear it. Set chat.thinking=false"
        )
    notice_once("chat.thinking=true changes nothing: this model's chat template knows no reasoning.")


def _difference(ours: str, its: str) -> str:
    same = next((i for i in range(len(ours)) if ours[i] != its[i : i + 1]), len(ours))
    near = slice(max(same - _SHOWN, 0), same + _SHOWN)
    return f"Foresight would write {ours[near]!r} where it has {its[near]!r}"
