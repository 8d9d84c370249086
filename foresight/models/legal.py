"""Keep a reply among a game's legal ones, token by token."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from foresight.models.chat import Chat

_BARRED = -1e9  # as a logit. Minus infinity would make the entropy NaN


@dataclass
class _Node:
    children: dict[int, "_Node"] = field(default_factory=dict)
    piece: str | None = None  # if one ends here


@functools.lru_cache(maxsize=512)
def _tree(chat: Chat, pieces: tuple[str, ...], first: bool) -> _Node:
    root = _Node()
    for piece in pieces:
        node = root
        for token in chat.encode_piece(piece, first):
            node = node.children.setdefault(token, _Node())
        node.piece = piece
    return root


class ReplyConstraint:
    """Follows `Game.legal`. A piece that begins another, as "1" begins "10", can only be a reply's last."""

    def __init__(self, chat: Chat, legal: Callable[[tuple[str, ...]], Sequence[str]]) -> None:
        self._chat, self._legal = chat, legal
        self._pieces: tuple[str, ...] = ()
        self._node = _tree(chat, tuple(legal(())), first=True)
        self._ending = chat.ending_ids  # what is left of them

    @property
    def allowed(self) -> list[int]:
        """Return the tokens that may come next."""
        may_end = self._node.piece is not None or not self._node.children
        return [*self._node.children, *(self._ending[:1] if may_end else [])]

    def take(self, token: int) -> None:
        """Move on past a token that was drawn."""
        if token not in self._node.children and len(self._ending) > 1:
            self._ending = self._ending[1:]
        self._node = self._node.children.get(token, _Node())
        if self._node.piece is not None and not self._node.children:
            self._pieces += (self._node.piece,)
            self._node = _tree(self._chat, tuple(self._legal(self._pieces)), first=False)


@dataclass(frozen=True)
class OneOf:
    """Holds a constraint's next step, as plain data."""

    allowed: list[int]

    def take(self, token: int) -> None:
        """Do nothing, since there is no step after this one."""


def restrict(logits: Tensor, allowed: Sequence[Sequence[int] | None]) -> Tensor:
    """Return the logits with each line left only its allowed tokens, if it has any."""
    if not any(allowed):
        return logits
    barred = torch.tensor([bool(ids) for ids in allowed], device=logits.device)[:, None].repeat(1, logits.shape[1])
    lines, tokens = zip(*((line, token) for line, ids in enumerate(allowed) for token in ids or ()), strict=True)
    barred[torch.tensor(lines), torch.tensor(tokens)] = False
    return logits.masked_fill(barred, _BARRED)
