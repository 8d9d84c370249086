"""Did an RL stage learn, and if not, why? This reads only the stage's log, so it also works on a run in progress."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from foresight.io import Record, read_records
from foresight.records.manifest import METRICS

RL_STAGES = ("train", "online")
_LEAP = 1.0  # nats by which a step moves a token's log-prob, which healthy runs stay far below
_STILL = 1e-3
_NO_TROUBLE = "It trained without a sign of trouble."
_DOUBT = 0.03  # the chance of a change being found in noise. It is below 0.05, as steps are not quite independent


@dataclass(frozen=True)
class Verdict:
    """A verdict is `learnt`, `not learnt`, or `unknown` where the games of training cannot tell."""

    finding: str
    text: str


def stage_verdict(folder: Path) -> Verdict:
    """Returns the verdict on a finished RL stage."""
    return verdict([step for _, step in read_records(folder / METRICS)])


def verdict(steps: Sequence[Record]) -> Verdict:
    """Judges each level of the run apart, since they train other seats, whose rewards do not compare."""
    levels = {n: _level_verdict(list(own)) for n, own in itertools.groupby(steps, lambda step: step.get("level"))}
    if len(set(levels.values())) == 1:
        return next(iter(levels.values()))
    finding = min((level.finding for level in levels.values()), key=["not learnt", "learnt", "unknown"].index)
    return Verdict(finding, " ".join(f"Level {n:g}: {level.text}" for n, level in levels.items()))


def _level_verdict(steps: Sequence[Record]) -> Verdict:
    """Compares the rewards early and late in the level. If they have not risen, it names the likely causes."""
    offline = any("iteration" in step for step in steps)
    early, late = _ends(steps, offline)
    change, causes = _change(early, late), " ".join(_causes(steps, offline))
    told = f"from {_mean(early, 'reward'):.2f} to {_mean(late, 'reward'):.2f}"
    if change > 0:
        return Verdict("learnt", f"It learnt: the reward in training rose {told}. `eval` shows whether that holds.")
    if change < 0:
        causes = causes or "A partner that learns too can do that. Otherwise lower train.learning_rate."
        return Verdict("not learnt", f"It got worse: the reward in training fell {told}. {causes}")
    if causes:
        return Verdict("not learnt", f"It shows no gain. {causes}")
    if offline and steps[0]["iteration"] == steps[-1]["iteration"]:
        return Verdict("unknown", f"{_NO_TROUBLE} Its games came first, so only `eval` can tell.")
    if _is_zero_sum(steps):
        return Verdict("unknown", f"{_NO_TROUBLE} It beats itself, so only `eval` can tell.")
    advice = "No step looks wrong, so it may need more games, or be at its ceiling. A small gain shows only in `eval`."
    return Verdict("unknown", f"It shows no gain: the reward in training went {told}, within its noise. {advice}")


def _ends(steps: Sequence[Record], offline: bool) -> tuple[Sequence[Record], Sequence[Record]]:
    if offline:
        first, last = steps[0]["iteration"], steps[-1]["iteration"]
        new = [s for s in steps if "epoch" not in s]  # later ones replay the same games
        return [s for s in new if s["iteration"] == first], [s for s in new if s["iteration"] == last]
    quarter = max(2, len(steps) // 4)
    return steps[:quarter], steps[-quarter:]


def _change(early: Sequence[Record], late: Sequence[Record]) -> int:
    """Returns 1 or -1 if the reward has surely risen or fallen, and else 0."""
    from scipy.stats import ttest_ind_from_stats  # slow to import

    gain = _mean(late, "reward") - _mean(early, "reward")
    if min(len(_values(steps, "reward")) for steps in (early, late)) < 2 or abs(gain) <= 1e-3:
        return 0
    before, after = _rewards(early), _rewards(late)
    is_noise = before[1] + after[1] and ttest_ind_from_stats(*before, *after, equal_var=False).pvalue > _DOUBT
    return 0 if is_noise else 1 if gain > 0 else -1


def _rewards(steps: Sequence[Record]) -> tuple[float, float, int]:
    """Returns the mean reward, the deviation of a step of the usual size, and the number of steps."""
    mean, count = _mean(steps, "reward"), len(_values(steps, "reward"))
    squares = [step | {"square": (step["reward"] - mean) ** 2} for step in steps if "reward" in step]
    return mean, math.sqrt(_mean(squares, "square") * count / (count - 1)), count


def _causes(steps: Sequence[Record], offline: bool) -> Iterator[str]:
    late, shifts = steps[len(steps) // 2 :], _values(steps, "policy_shift")
    # Offline, the shift adds up over an iteration's steps, so only its first step shows the size of one.
    leaps = _values([step for step in steps if step["step"] == 1], "policy_shift") if offline else shifts
    if max(leaps, default=0) > _LEAP:
        moved = f"one step moved a token's log-prob by {max(leaps):.1f}"
        yield f"The learning rate is probably far too high: {moved}. Lower train.learning_rate."
    forfeits, invalid = fmean(step.get("outcome.forfeit", 0) for step in late), _mean(late, "invalid_share")
    if forfeits >= 0.4 or invalid >= 0.4:
        seen = f"{invalid:.0%} of replies were invalid"
        seen = f"{forfeits:.0%} of the games were forfeits" if forfeits >= 0.4 else seen
        cut_off = _mean(late, "cut_off_share")
        remedy = "Give it more SFT, or set chat.legal_only=true in a game that lists its moves."
        too_short = f"{cut_off:.0%} of replies were cut off: raise chat.reply_tokens."
        yield f"{seen}. {too_short if cut_off >= 0.3 else remedy}"
    if not any(_values(steps, "advantage_size")):
        same = {f"{reward:g}" for reward in _values(steps, "reward")}
        seen = f"every reward was {same.pop()}" if len(same) == 1 else "no play did better than another"
        yield f"There was nothing to learn from: {seen}. Make the game easier, or shape its reward."
    elif (flat := _mean(late, "flat_group_share")) >= 0.9 and _mean(late, "advantage_size") < 0.1:
        yield f"In {flat:.0%} of the groups all plays earned the same. Raise play.temperature or play.plays."
    elif shifts and max(shifts) < _STILL:
        yield "The policy has hardly moved. Raise train.learning_rate."


def _is_zero_sum(steps: Sequence[Record]) -> bool:
    roles = {name for step in steps for name in step if name.startswith("reward_")}
    return len(roles) > 1 and all(abs(reward) < 1e-9 for reward in _values(steps, "reward"))


def _values(steps: Sequence[Record], metric: str) -> list[float]:
    return [step[metric] for step in steps if metric in step]


def _mean(steps: Sequence[Record], metric: str) -> float:
    """A step counts by its games."""
    games = [step.get("game_count") or 1 for step in steps if metric in step]
    return fmean(_values(steps, metric), games) if games else 0.0
