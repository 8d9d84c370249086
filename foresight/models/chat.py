"""Chat templates as token ids that only grow.

Templates re-render history, refuse some message orders and let text smuggle in control tokens. So a template
is run once, on placeholders, to learn its frame, and every prompt in SFT, play and RL is built from that.
"""

import functools
import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any

from foresight.config.settings import ChatSettings
from foresight.episode import DROPPED
from foresight.errors import UserError
from foresight.models.template import Template, Wrapping, learn_frame
from foresight.runtime import notice_once

_REFILL = 0.75  # of the context, after a history has outgrown it
_MID_TEXT = "\n"  # stands in for earlier text, since tokenizers seldom join it to what follows
_STARTS = ("a", " a", "\na", "<")  # of a text


class ContextError(UserError):
    """The rules and the newest message leave no room for a reply."""


class Chat:
    """Turns a model's messages into token ids, and its sampled ids into what the other seats hear.

    `positions` is the longest row that the model can read, and `eos_ids` are the end tokens in its configs.
    """

    def __init__(self, tokenizer: Any, settings: ChatSettings, positions: int, eos_ids: Collection[int]) -> None:
        self.tokenizer = tokenizer
        self.thinking = settings.thinking
        self.legal_only = settings.legal_only
        self.positions = positions
        self.context = min(settings.context, positions)
        self._reply_tokens = settings.reply_tokens
        self.template = Template(tokenizer, settings.thinking)
        self.frame = frame = learn_frame(self.template)
        controls, self._marks = self.template.controls, self.template.marks
        self.end_id = controls[frame.newest.end]
        ends = {controls[frame.past.end], tokenizer.eos_token_id, *eos_ids} - {controls[t] for t in frame.within_reply}
        self.stop_ids = frozenset({self.end_id, *ends} - {None})
        self._opened = self._marks.closed_by(frame.newest.lead)
        self._hidden_ids = {i for text, i in controls.items() if text not in self._marks.tokens} | self.stop_ids
        self._stray_marks = re.compile("|".join(map(re.escape, self._marks.tokens & controls.keys())) or "(?!)")
        self._known = len(tokenizer)  # embedding tables are often padded beyond this, and such ids have no text
        # Games repeat their lines, and for a small model the tokenizer would take longer than the model.
        self._ids_of = functools.lru_cache(4096)(self._tokenize)
        self._context_for = functools.cache(self._needed_context)
        self._heard_in = functools.lru_cache(4096)(self._parse)
        self.ending_ids = self.encode("", after=frame.newest.tail + frame.newest.end)

    def reply_limit(self, game_default: int) -> int:
        """Return the most tokens that a reply may have."""
        return self._reply_tokens or game_default

    def encode(self, text: str, before: str = "", after: str = "", follows: str = _MID_TEXT) -> list[int]:
        """Return the ids of `before + text + after`, as they are in a row whose text so far ends with `follows`.

        `before` and `after` are template. A control token in `text` is split so that it stays text.
        """
        cuts = [0, *(forged.start() + 1 for forged in self.template.control.finditer(text)), len(text)]
        pieces = [text[start:end] for start, end in itertools.pairwise(cuts)]
        pieces[0] = before + pieces[0]
        pieces[-1] += after
        ids = list(self._ids_of(pieces[0], self._context_for(follows)))
        for piece in pieces[1:]:
            ids += self._ids_of(piece, self._context_for(_MID_TEXT))
        return ids

    def _needed_context(self, follows: str) -> str:
        """Most tokenizers read a text the same whatever it follows, and are spared reading that again."""
        return follows if any(self._ids_of(text, follows) != self._ids_of(text, "") for text in _STARTS) else ""

    def _tokenize(self, text: str, follows: str) -> list[int]:
        """Alone, a text would get SentencePiece's leading space, and keep what a special token before it swallows."""
        whole = self.tokenizer.encode(follows + text, add_special_tokens=False)
        start = self._ids_of(follows, "") if follows else []
        if whole[: len(start)] == start:
            return whole[len(start) :]
        # A token spans the seam, but the row's ids up to there are fixed.
        return self._ids_of(text, "" if follows == _MID_TEXT else _MID_TEXT)

    def encode_message(self, text: str, first: bool, newest: bool) -> list[int]:
        """Return the ids of a user's message, from the end of the reply before it to the start of the next."""
        frame = self.frame
        header = (frame.newest if newest else frame.past).header
        if first:
            return self.encode(text, frame.opening, header, follows="")
        return self.encode(text, frame.bridge, header, follows=frame.past.end)

    def encode_reply(self, text: str) -> list[int]:
        """Return the ids by which the model would say `text` and stop."""
        return self._wrapped(text.strip(), self.frame.newest)

    def encode_past_reply(self, text: str) -> list[int]:
        """Return the ids of an earlier reply, as the template writes it in a history."""
        return self._wrapped(text, self.frame.past)

    def _wrapped(self, text: str, wrapping: Wrapping) -> list[int]:
        return self.encode(text, wrapping.lead, wrapping.tail + wrapping.end, follows=wrapping.header)

    def encode_piece(self, text: str, first: bool) -> list[int]:
        """Return the ids of a part of a reply, which is its first part or follows another."""
        wrapping = self.frame.newest
        return self.encode(text, wrapping.lead, follows=wrapping.header) if first else self.encode(text)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of the ids, with special tokens and spaces as they are."""
        return self.tokenizer.decode(list(ids), skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def visible_text(self, reply: Sequence[int]) -> str:
        """Return what the other seats hear of a reply: no reasoning, and no special tokens."""
        return self._heard_in(tuple(reply))[0]

    def has_reasoning(self, reply: Sequence[int]) -> bool:
        """Return whether the reply holds reasoning, which a later prompt must leave out."""
        return self._heard_in(tuple(reply))[1]

    def _parse(self, reply: tuple[int, ...]) -> tuple[str, bool]:
        text = self.decode([i for i in reply if i < self._known and i not in self._hidden_ids])
        if self._opened is None and not self._marks.occur_in(text) and not self._stray_marks.search(text):
            return text.strip(), False
        return self._stray_marks.sub("", self._marks.speech(text, self._opened)).strip(), True


class View:
    """Holds one seat's conversation as a row of ids.

    The row only grows, until old reasoning, tidying or a full context forces a new one.
    """

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.row: list[int] = []
        self.forgot = False  # whether old rounds have had to go
        self._exchanges: list[tuple[str, str]] = []
        self._observation = ""
        self._must_restart = True

    def show(self, observation: str, reply_tokens: int) -> tuple[bool, list[int]]:
        """Add a user message. Return whether a new row began, and the ids that were added."""
        chat = self.chat
        room = chat.context - reply_tokens
        self._observation = observation.strip()
        if not self._must_restart:
            closing = [] if self.row[-1] == chat.end_id else [chat.end_id]
            added = closing + chat.encode_message(self._observation, first=False, newest=True)
            if len(self.row) + len(added) <= room:
                self.row += added
                return False, added
        self.row = self._rewrite(room)
        return True, list(self.row)

    def record(self, reply: Sequence[int], text: str) -> None:
        """Add the seat's reply, as its ids and as the text that was heard."""
        self.row += reply
        self._exchanges.append((self._observation, text.strip()))
        frame = self.chat.frame
        self._must_restart = self.chat.has_reasoning(reply) or frame.past.end != frame.newest.end

    def amend(self, kept: str | None) -> None:
        """Put what the game keeps of the last reply in its place; see `Turn.kept`."""
        if kept is not None:
            seen, _ = self._exchanges.pop()
            self._exchanges += [] if kept == DROPPED else [(seen, kept)]
            self._must_restart = True

    def _rewrite(self, room: int) -> list[int]:
        """The first exchange, which holds the rules, then the latest ones."""
        chat = self.chat
        parts = [
            chat.encode_message(seen, first=i == 0, newest=False) + chat.encode_past_reply(said)
            for i, (seen, said) in enumerate(self._exchanges)
        ]
        parts.append(chat.encode_message(self._observation, first=not parts, newest=True))
        if sum(map(len, parts)) > room:
            # More goes than must, so that the next turns can again be appended.
            while len(parts) > 2 and sum(map(len, parts)) > _REFILL * room:
                del parts[1], self._exchanges[1]
                self.forgot = True
            if (length := sum(map(len, parts))) > room:
                fix = "Raise chat.context or lower chat.reply_tokens."
                if chat.context == chat.positions:
                    fix = "That is the model's own limit, whatever chat.context says. Lower chat.reply_tokens."
                raise ContextError(f"A prompt of {length} tokens and a reply do not fit {chat.context} tokens. {fix}")
            notice_once(f"A history outgrew the context of {chat.context} tokens, so its oldest rounds go.")
        return [i for part in parts for i in part]
