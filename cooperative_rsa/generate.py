"""Instances, their split into train, validation and test, and teacher dialogues."""

import hashlib
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from cooperative_rsa import language, players
from cooperative_rsa.model import Object, solve

Pair = tuple[str, str]

PAIRS: tuple[Pair, ...] = (
    ("red", "blue"), ("big", "small"), ("hot", "cold"), ("wet", "dry"), ("old", "new"), ("hard", "soft"),
    ("dark", "light"), ("bumpy", "flat"), ("fast", "slow"), ("clean", "dirty"), ("full", "empty"),
    ("loud", "quiet"), ("sweet", "sour"), ("thick", "thin"), ("rough", "smooth"), ("open", "closed"),
    ("sharp", "blunt"), ("tall", "short"), ("wide", "narrow"), ("cheap", "costly"), ("strong", "weak"),
    ("tight", "loose"), ("plain", "striped"), ("wild", "tame"), ("straight", "bent"), ("shiny", "dull"),
    ("deep", "shallow"), ("raw", "cooked"), ("wooden", "metal"), ("happy", "sad"),
)  # fmt: skip

SPLITS = ("train", "validation", "test")
_PATIENCE = 5_000  # draws in a row that give nothing new before the supply counts as used up


@dataclass(frozen=True)
class Instance:
    """An instance is a board of objects, one of which is the target."""

    pairs: tuple[Pair, ...]
    objects: tuple[Object, ...]
    target: Object

    @property
    def vocabulary(self) -> set[str]:
        """Returns all the feature words of the board's columns."""
        return {word for pair in self.pairs for word in pair}

    @property
    def board(self) -> str:
        """Names the objects, whatever the order of rows and columns."""
        return ",".join(sorted(" ".join(sorted(o)) for o in self.objects))

    @property
    def key(self) -> str:
        """Returns a short name for the board with its target."""
        return _digest(f"{self.board}>{' '.join(sorted(self.target))}")[:16]

    @property
    def split(self) -> str:
        """Returns the split. The board alone fixes it, so no seed or size moves a test board into training."""
        return {0: "test", 1: "validation"}.get(int(_digest(self.board), 16) % 10, "train")

    def to_json(self) -> dict[str, Any]:
        """Returns the instance as plain data."""
        return {
            "referent_set": [language.name(o) for o in self.objects],
            "target_referent": language.name(self.target),
            "pairs": [list(pair) for pair in self.pairs],
        }

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Instance":
        """Reads an instance. Without `pairs`, a column's words are those that its objects have."""
        names, target_name = record.get("referent_set"), record.get("target_referent")
        if not isinstance(names, list) or not all(isinstance(n, str) for n in [*names, target_name]):
            raise ValueError("needs `referent_set` (a list of strings) and `target_referent` (a string)")
        objects = tuple(tuple(language.words(name)) for name in names)
        target = tuple(language.words(str(target_name)))
        if len(set(objects)) < max(2, len(objects)) or len({len(o) for o in objects}) > 1:
            raise ValueError("`referent_set` needs two or more distinct objects with equally many words")
        if target not in objects:
            raise ValueError(f"the target {target_name!r} is not in `referent_set`")
        columns = [sorted(set(column)) for column in zip(*objects, strict=True)]
        if any(len(column) > 2 for column in columns):
            raise ValueError("a column of `referent_set` has more than two different words")
        return cls(_pairs_of(columns, record.get("pairs") or columns), objects, target)


def _pairs_of(columns: Sequence[Sequence[str]], given: Any) -> tuple[Pair, ...]:
    """A word that is missing here could never be said, so nobody could win."""
    lists = isinstance(given, list) and all(isinstance(pair, list) and len(pair) in (1, 2) for pair in given)
    if not lists or len(given) != len(columns):
        raise ValueError(f"`pairs` needs a list of two words for each of the {len(columns)} columns")
    pairs = tuple((str(pair[0]).strip().casefold(), str(pair[-1]).strip().casefold()) for pair in given)
    for column, pair in zip(columns, pairs, strict=True):
        if missing := set(column) - set(pair):
            raise ValueError(f"`pairs` has {list(pair)} for the column that holds {min(missing)!r}")
    return pairs


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def check_pairs(pairs: Sequence[Pair], taken: Container[str] = ()) -> None:
    """Raises ValueError unless every word can be a feature, and none occurs twice or is already `taken`."""
    seen: set[str] = set()
    for word in itertools.chain.from_iterable(pairs):
        if language.words(word) != [word]:
            raise ValueError(f"the feature {word!r} must be one word in lower case")
        if word in language.RESERVED_WORDS:
            raise ValueError(f"{word!r} cannot be a feature, because the players' sentences use it")
        if word in seen or word in taken:
            raise ValueError(f"the feature {word!r} occurs twice")
        seen.add(word)


def check_size(objects: int, features: int, pairs: int) -> None:
    """Raises ValueError unless boards of this size can be made from so many word pairs."""
    if features > min(pairs, 60):  # before any power of two is taken
        raise ValueError(f"{features} features need as many word pairs (at most 60), and there are {pairs}")
    if features < 1 or not 2 <= objects <= 2**features:
        raise ValueError(f"{features} features allow 2 to {2**features} distinct objects, not {objects}")


def instances(
    objects: int,
    features: int,
    rng: Random,
    *,
    pairs: Sequence[Pair] = PAIRS,
    split: str | None = None,
    rounds: Sequence[int] | None = None,
    shuffle_columns: bool = True,
    wander: bool = False,
) -> Iterator[Instance]:
    """Yields distinct instances that the rational players solve in one of `rounds`, until none is left.

    Long games are rare: one random board of 8 objects in 2,000 needs 3 rounds. With `wander`, every other draw is
    near the last board that was found, where the odds are far better.
    """
    check_size(objects, features, len(pairs))
    allowed = rounds or range(1, features + 1)
    seen: set[str] = set()
    misses, last = 0, None
    while misses < _PATIENCE * (10 if wander else 1):
        misses += 1
        columns = rng.sample(pairs, features)
        columns = columns if shuffle_columns else sorted(columns, key=pairs.index)
        instance = _near(last, columns, rng) if last and misses % 2 else _draw(objects, columns, rng)
        is_wanted = split in (None, instance.split) and instance.key not in seen
        if not (is_wanted or wander) or len(solve(instance.objects, instance.target) or ()) not in allowed:
            continue
        last = instance if wander else None
        if is_wanted:
            seen.add(instance.key)
            misses = 0
            yield instance


def balanced_instances(
    objects: int, features: int, rng: Random, rounds: Sequence[int], **options: Any
) -> Iterator[Instance]:
    """Yields instances of each number of `rounds` in turn, as long as there are any. The options are `instances`'s."""
    supplies = [instances(objects, features, rng, rounds=[count], wander=True, **options) for count in rounds]
    return (one for batch in itertools.zip_longest(*supplies) for one in batch if one)


def _near(instance: Instance, columns: Sequence[Pair], rng: Random) -> Instance:
    """Returns a board with other words, and with one object changed."""
    flips = [rng.getrandbits(1) for _ in columns]
    rows = [tuple(pair.index(word) for pair, word in zip(instance.pairs, o, strict=True)) for o in instance.objects]
    if (row := tuple(rng.getrandbits(1) for _ in columns)) not in rows:
        rows[rng.randrange(len(rows))] = row
    objects = tuple(tuple(pair[bit ^ flip] for pair, bit, flip in zip(columns, r, flips, strict=True)) for r in rows)
    return Instance(tuple(columns), objects, objects[instance.objects.index(instance.target)])


def _draw(count: int, columns: Sequence[Pair], rng: Random) -> Instance:
    rows = rng.sample(range(2 ** len(columns)), count)
    objects = tuple(tuple(pair[row >> i & 1] for i, pair in enumerate(columns)) for row in rows)
    return Instance(tuple(columns), objects, rng.choice(objects))


def dialogue(
    instance: Instance, teacher: players.Style, rng: Random, reword: Callable[[str], str] | None = None
) -> list[dict[str, str]]:
    """Plays one game between two teachers. A rewording is kept only where it means what the original did."""
    history: list[dict[str, str]] = []
    said: list[str] = []

    def add(role: str, text: str) -> None:
        reworded = reword(text) if reword else text
        faithful = language.same_meaning(text, reworded, instance.vocabulary)
        history.append({"role": role, "content": reworded if faithful else text})

    while True:
        clue = players.speak(teacher, instance.objects, instance.target, said, rng)
        said.extend(language.features_in(clue, instance.vocabulary))
        answer = players.listen(teacher, instance.objects, said, len(said) == len(instance.pairs), rng)
        add("speaker", clue)
        add("listener", answer)
        if answer.startswith(language.DECLARATION):
            return history
