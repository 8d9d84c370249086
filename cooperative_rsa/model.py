"""The Rational Speech Acts players, in exact arithmetic."""

import functools
import math
from collections import Counter
from collections.abc import Sequence

Object = tuple[str, ...]
"""An object is its feature words, in column order."""


def holders(candidates: Sequence[Object], feature: str) -> list[Object]:
    """Return the candidates that have the feature."""
    return [candidate for candidate in candidates if feature in candidate]


def rational_choices(candidates: Sequence[Object]) -> dict[Object, str]:
    """Return the feature that the rational speaker says for each candidate."""
    return dict(zip(candidates, _rational_features(tuple(candidates)), strict=True))


@functools.lru_cache(4096)  # both players work out the same choices in every round
def _rational_features(candidates: tuple[Object, ...]) -> tuple[str, ...]:
    count = Counter(feature for candidate in candidates for feature in candidate)
    # For one feature f, L(o | f) is proportional to 1 / spread[o], so ranking by spread ranks by L.
    denominator = math.lcm(*count.values())
    spread = {o: sum([denominator // count[feature] for feature in o]) for o in candidates}
    rivals: dict[str, list[int]] = {feature: [] for feature in count}
    for o in candidates:
        for feature in o:
            rivals[feature].append(spread[o])
    ranks = {feature: sorted(set(spreads)) for feature, spreads in rivals.items()}

    def best_feature(o: Object) -> str:
        own = spread[o]
        return min(o, key=lambda f: (ranks[f].index(own), rivals[f].count(own)))  # min keeps the first among equals

    return tuple(map(best_feature, candidates))


def rational_listener(candidates: Sequence[Object], feature: str) -> list[Object]:
    """Return the candidates for which the rational speaker would have said this feature."""
    return [o for o, said in rational_choices(candidates).items() if said == feature]


def solve(objects: Sequence[Object], target: Object) -> list[str] | None:
    """Return the features that the rational players need to single out the target, or None if they stall."""
    candidates, said = list(objects), []
    while len(candidates) > 1:
        choices = rational_choices(candidates)
        kept = [o for o in candidates if choices[o] == choices[target]]
        if len(kept) == len(candidates):
            return None
        said.append(choices[target])
        candidates = kept
    return said


def reward(rounds: int, rational_rounds: int, round_limit: int, exponent: float = 1.0) -> float:
    """Return what a right declaration in round `rounds` pays both players."""
    n = round_limit + 1
    return min(1.0, (n - rounds) / (n - rational_rounds)) ** exponent
