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
from foresight.runtime.progress import notice_once

OPEN_THINK, CLOSE_THINK = "<think>", "</think>"
_REFILL = 0.75  # of the context, after a history has outgrown it
_VERBATIM = {"skip_special_tokens": False, "clean_up_tokenization_spaces": False}
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role | capitalize }}:\n{{ m.content }}"
    "{{ eos_token if m.role == 'assistant' else '' }}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{{ '\n' }}{% endif %}"
)


class ContextError(UserError):
    """The rules and the newest message leave no room for a reply."""


def strip_reasoning(text: str, starts_inside: bool = False) -> str:
    """What is left without `<think>` blocks, whether they have both tags, lack the first or are cut off."""
    visible: list[str] = []
    inside = starts_inside
    for piece in re.split(f"({OPEN_THINK}|{CLOSE_THINK})", text):
        if piece == CLOSE_THINK and not inside:
            visible.clear()  # a close without an open: all that came before was reasoning
        if piece in (OPEN_THINK, CLOSE_THINK):
            inside = piece == OPEN_THINK
        elif not inside:
            visible.append(piece)
    return "".join(visible).strip()


class Chat:
    def __init__(self, tokenizer: Any, settings: ChatSettings, positions: int, eos_ids: Collection[int]) -> None:
        self.tokenizer = tokenizer
        self.thinking = settings.thinking
        self.legal_only = settings.legal_only
        self.context = min(settings.context, positions)
        self._reply_tokens = settings.reply_tokens
        self._controls = {
            token.content: token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special or re.fullmatch(r"<.+>|\[.+\]", token.content)
        }
        self._control = re.compile("|".join(map(re.escape, sorted(self._controls, key=len)[::-1])) or "(?!)")
        self._hidden_ids = {i for text, i in self._controls.items() if text not in (OPEN_THINK, CLOSE_THINK)}
        self._known = len(tokenizer)  # embedding tables are often padded beyond this, and such ids have no text
        # Games repeat their lines, and for a small model the tokenizer would take longer than the model.
        self._ids_of = functools.lru_cache(4096)(functools.partial(tokenizer.encode, add_special_tokens=False))
        self._text_of = functools.lru_cache(4096)(lambda ids: tokenizer.decode(list(ids), **_VERBATIM))
        self._learn_frame()
        self.stop_ids = frozenset({self.end_id, tokenizer.eos_token_id, *eos_ids} - {None})

    def _learn_frame(self) -> None:
        marks = ["FIRSTMARK", "REPLYMARK", "LASTMARK"]
        rendered = self.tokenizer.apply_chat_template(
            [{"role": r, "content": m} for r, m in zip(["user", "assistant", "user"], marks, strict=True)],
            chat_template=None if self.tokenizer.chat_template else _PLAIN_TEMPLATE,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=self.thinking,
            date_string="26 Jul 2024",  # some templates write today's date, and ids must not change overnight
        )
        pieces = re.split("|".join(marks), rendered)
        end = self._control.search(pieces[2]) if len(pieces) == 4 else None
        if end is None:
            raise UserError("The chat template must write each message once and end a reply with a special token.")
        self.opening, past_header, _, self.header = pieces
        self.end_id: int = self._controls[end.group()]
        self.bridge = pieces[2][end.end() :]
        self._opens_reasoning = self.header.rstrip().endswith(OPEN_THINK)
        if self._opens_reasoning and not self.thinking:
            self.header += f"\n{CLOSE_THINK}\n\n"
            self._opens_reasoning = False
        # With thinking off, an earlier reply keeps the header it was sampled under, empty think block and all.
        self.past_header = past_header if self.thinking else self.header

    def reply_limit(self, game_default: int) -> int:
        return self._reply_tokens or game_default

    def encode(self, text: str, before: str = "", after: str = "") -> list[int]:
        """`before` and `after` are template. A control token in `text` is split so that it stays text."""
        cuts = [0, *(forged.start() + 1 for forged in self._control.finditer(text)), len(text)]
        pieces = [text[start:end] for start, end in itertools.pairwise(cuts)]
        pieces[0] = before + pieces[0]
        pieces[-1] += after
        return [i for piece in pieces for i in self._ids_of(piece)]

    def encode_reply(self, text: str) -> list[int]:
        """The ids by which the model would say `text` and stop."""
        return [
            *self.encode(text.strip(), f"\n{CLOSE_THINK}\n\n" if self._opens_reasoning else ""),
            self.end_id,
        ]

    def visible_text(self, reply: Sequence[int]) -> str:
        return strip_reasoning(self._decode(reply), self._opens_reasoning)

    def has_reasoning(self, reply: Sequence[int]) -> bool:
        text = self._decode(reply)
        return self._opens_reasoning or OPEN_THINK in text or CLOSE_THINK in text

    def _decode(self, reply: Sequence[int]) -> str:
        shown = (i for i in reply if i < self._known and i not in self._hidden_ids and i not in self.stop_ids)
        return self._text_of(tuple(shown))


class View:
    """One seat's conversation. `row` only grows, until old reasoning, tidying or a full context forces a new one."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.row: list[int] = []
        self.forgot = False  # whether old rounds have had to go
        self._exchanges: list[tuple[str, str]] = []
        self._observation = ""
        self._must_restart = True

    def show(self, observation: str, reply_tokens: int) -> tuple[bool, list[int]]:
        """Adds a user message. Returns whether a new row began, and the ids that were added."""
        chat = self.chat
        room = chat.context - reply_tokens
        self._observation = observation.strip()
        if not self._must_restart:
            closing = [] if self.row[-1] == chat.end_id else [chat.end_id]
            added = closing + chat.encode(self._observation, chat.bridge, chat.header)
            if len(self.row) + len(added) <= room:
                self.row += added
                return False, added
        self.row = self._rewrite(room)
        return True, list(self.row)

    def record(self, reply: Sequence[int], text: str) -> None:
        self.row += reply
        self._exchanges.append((self._observation, text.strip()))
        self._must_restart = self.chat.has_reasoning(reply)

    def amend(self, kept: str | None) -> None:
        """Puts what the game keeps of the last reply in its place; see `Turn.kept`."""
        if kept is not None:
            seen, _ = self._exchanges.pop()
            self._exchanges += [] if kept == DROPPED else [(seen, kept)]
            self._must_restart = True

    def _rewrite(self, room: int) -> list[int]:
        """The first exchange, which holds the rules, then the latest ones."""
        chat = self.chat
        parts = [
            [*chat.encode(seen, chat.bridge if i else chat.opening, chat.past_header), *chat.encode(said), chat.end_id]
            for i, (seen, said) in enumerate(self._exchanges)
        ]
        parts.append(chat.encode(self._observation, chat.bridge if parts else chat.opening, chat.header))
        if sum(map(len, parts)) > room:
            # More goes than must, so that the next turns can again be appended.
            while len(parts) > 2 and sum(map(len, parts)) > _REFILL * room:
                del parts[1], self._exchanges[1]
                self.forgot = True
            if (length := sum(map(len, parts))) > room:
                raise ContextError(
                    f"A prompt of {length} tokens and its reply do not fit a context of {chat.context}. "
                    "Raise chat.context or lower chat.reply_tokens."
                )
            notice_once(
                f"A history outgrew the context of {chat.context} tokens. Its oldest rounds go; the rules stay."
            )
        return [i for part in parts for i in part]
