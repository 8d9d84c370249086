"""A journal of the replies that a stage has paid for, so that a resumed stage buys none of them again."""

import json
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from pathlib import Path

_FOLDER = "replies"  # in a stage's `work`


@dataclass(frozen=True)
class PaidReply:
    """What a service said, with the tokens that it charged for, as far as it tells."""

    player: str
    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0


class ReplyJournal:
    """Keeps each reply under the key of its request, from the moment that it arrives.

    Every process appends to a new file of its own and reads those of all, so a stage may resume on any number of them.
    """

    def __init__(self, work: Path) -> None:
        self._file = work / _FOLDER / f"{uuid.uuid4().hex}.jsonl"
        self._replies, self._lock = dict(_read(work)), threading.Lock()

    def get(self, key: str) -> PaidReply | None:
        """Returns the reply that was bought for this request, if one was."""
        return self._replies.get(key)

    def add(self, key: str, reply: PaidReply) -> None:
        """Writes a reply down. Several threads may do so at once."""
        with self._lock:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"key": key, **asdict(reply)}) + "\n")
            self._replies[key] = reply


_open: ContextVar[ReplyJournal | None] = ContextVar("reply journal", default=None)


@contextmanager
def keeping_replies(work: Path) -> Iterator[None]:
    """Opens the journal in a stage's scratch folder, for every paid player that speaks within the block."""
    token = _open.set(ReplyJournal(work))
    try:
        yield
    finally:
        _open.reset(token)


def current_journal() -> ReplyJournal | None:
    """Returns the journal of the stage in hand, or None outside a stage."""
    return _open.get()


def usage_by_player(work: Path) -> dict[str, Counter[str]]:
    """Adds up the answered requests and their tokens, over all of a stage's processes and all its starts."""
    usage: dict[str, Counter[str]] = defaultdict(Counter)
    for _, reply in _read(work):
        tokens = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
        usage[reply.player].update({"requests": 1, **tokens})
    return dict(usage)


def _read(work: Path) -> Iterator[tuple[str, PaidReply]]:
    for path in sorted((work / _FOLDER).glob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            try:
                record = json.loads(line)
            except ValueError:  # a kill or a full disk tore the line, so that one reply has to be bought again
                continue
            yield record.pop("key"), PaidReply(**record)
