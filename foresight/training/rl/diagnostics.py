"""The figures of a step's games that show why a run learns or does not."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean

from foresight.algorithms.sample import Sample
from foresight.episode import Episode

OUTCOME = "outcome."  # then its name. An outcome that a step does not list had no game in it


def game_metrics(episodes: Sequence[Episode], samples: Sequence[Sample]) -> dict[str, float]:
    """Returns the metrics of the learner's seats and replies. A seat counts even if the game ended before it spoke."""
    # Long games have more late siblings than short ones, so those would bias the means.
    if (late := {e.id for e in episodes if e.turns and e.turns[0].context_only}) and len(late) < len(episodes):
        episodes, samples = [e for e in episodes if e.id not in late], [s for s in samples if s.episode_id not in late]
    rewards = {(sample.episode_id, sample.role): sample.reward for sample in samples}  # a training row has no game
    rewards |= {(e.id, seat.role): e.reward(seat.role) for e in episodes for seat in e.seats if seat.learner}
    outcomes = Counter(episode.outcome for episode in episodes)
    metrics = _mean_rewards(rewards) | {OUTCOME + name: outcomes[name] / len(episodes) for name in sorted(outcomes)}
    metrics["game_count"] = len(episodes)
    if turns := [turn for e in episodes for seat in e.seats if seat.learner for turn in e.turns_of(seat.role)]:
        metrics["invalid_share"] = fmean(turn.invalid for turn in turns)
        metrics["cut_off_share"] = fmean(turn.cut_off for turn in turns)
        metrics["reply_diversity"] = len({turn.text for turn in turns}) / len(turns)
    if samples:
        metrics["reply_tokens"] = fmean(len(sample.span) for sample in samples)
    if groups := _groups(episodes):
        metrics["flat_group_share"] = fmean(len(set(group)) == 1 for group in groups)
    return metrics


def _mean_rewards(seats: dict[tuple[str, str], float]) -> dict[str, float]:
    roles = sorted({role for _, role in seats})
    by_role = {f"reward_{role}": fmean(r for (_, other), r in seats.items() if other == role) for role in roles}
    return {"reward": fmean(seats.values()), **by_role} if seats else {}


def _groups(episodes: Sequence[Episode]) -> list[list[float]]:
    """Returns the rewards of each role over the plays of one instance, where there are several."""
    groups: dict[Hashable, list[float]] = defaultdict(list)
    for episode in episodes:
        table = episode.instance.game, episode.instance.key, *(seat.player for seat in episode.seats)
        for seat in (seat for seat in episode.seats if seat.learner):
            groups[table, seat.role].append(episode.reward(seat.role))
    return [group for group in groups.values() if len(group) > 1]
