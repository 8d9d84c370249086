"""Lay token sequences end to end, without padding, writing what they have in common only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

Sharing = Callable[[list[int], list[int]], int]  # how many leading tokens a sequence takes over from the one before it


def share_prefixes(previous: list[int], ids: list[int]) -> int:
    """Return the length of the prefix that the two sequences have in common."""
    if ids[: len(previous)] == previous:
        return len(previous)
    differences = (i for i, (a, b) in enumerate(zip(previous, ids, strict=False)) if a != b)
    return next(differences, min(len(previous), len(ids)))


def share_rows(previous: list[int], ids: list[int]) -> int:
    """Share only a whole sequence, so that a seat's turns merge into one row and different rows stay apart."""
    return len(previous) if ids[: len(previous)] == previous else 0


def share_nothing(previous: list[int], ids: list[int]) -> int:
    """Share no token, so that each sequence has a row of its own."""
    return 0


@dataclass
class Row:
    """Says where one sequence lies in a pack's stream."""

    places: list[int]  # where each of its tokens lies in the stream
    own: int  # how many of them, counted from the end, no earlier row has


@dataclass
class Pack:
    """Holds the rows of one forward pass, as a single stream of tokens."""

    ids: list[int] = field(default_factory=list)  # the stream: each row's own tokens, in turn
    positions: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    members: dict[int, int] = field(default_factory=dict)  # index of a sequence -> its row, which it begins
    spare: bool = False  # it is another process's, and is run here only to keep step

    def add(self, member: int, ids: list[int], shared: int) -> None:
        """Add sequence number `member`, which takes its first `shared` tokens from the last row."""
        places = list(range(len(self.ids), len(self.ids) + len(ids) - shared))
        self.ids += ids[shared:]
        self.positions += range(shared, len(ids))
        if shared and shared == len(self.rows[-1].places):
            self.rows[-1].places += places
            self.rows[-1].own += len(places)
        else:
            self.rows.append(Row((self.rows[-1].places[:shared] if shared else []) + places, len(places)))
        self.members[member] = len(self.rows) - 1


def pack(sequences: Sequence[list[int]], budget: int, sharing: Sharing) -> Iterator[Pack]:
    """Yield packs of at most `budget` tokens; only a single row can be longer.

    In sorted order, the longest prefix that a sequence shares with any earlier one is shared with the last.
    """
    current = Pack()
    previous: list[int] = []
    for member in sorted(range(len(sequences)), key=sequences.__getitem__):
        ids = sequences[member]
        shared = sharing(previous, ids)
        extends_lone_row = len(current.rows) == 1 and shared == len(previous)
        if current.rows and not extends_lone_row and len(current.ids) + len(ids) - shared > budget:
            yield current
            current, shared = Pack(), 0
        current.add(member, ids, shared)
        previous = ids
    if current.rows:
        yield current
