"""Which games are played for teaching and for reinforcement, and by whom."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from random import Random

from foresight.config.settings import PlaySettings
from foresight.episode import Instance
from foresight.games import Task
from foresight.rollout.play import Match
from foresight.seeds import derive_seed

LEARNER = "policy"


def draw(task: Task, instances: Sequence[Instance], count: int, rng: Random) -> list[Instance]:
    """The task's games in turn. A game's instances repeat only once all have been used."""
    pools = [[instance for instance in instances if instance.game == game.name] for game in task.games]
    cycles = [itertools.cycle(rng.sample(pool, len(pool))) for pool in pools]
    return [next(cycles[i % len(cycles)]) for i in range(count)]


def teaching_matches(task: Task, instances: Sequence[Instance], count: int, teacher: str, seed: int) -> list[Match]:
    chosen = draw(task, instances, count, Random(derive_seed(seed, "teach")))
    return [
        Match(
            f"sft-{i}", instance, derive_seed(seed, "teach", i), dict.fromkeys(task.all_roles(instance.game), teacher)
        )
        for i, instance in enumerate(chosen)
    ]


def selfplay_matches(
    task: Task,
    instances: Sequence[Instance],
    settings: PlaySettings,
    seed: int,
    iteration: int,
    opponents: Mapping[str, float] | None = None,
) -> list[Match]:
    """The plays of one instance share their prompts and seating, and differ in what is sampled.

    The learner plays itself, except for the scripted players' share of the instances and the shares of `opponents`.
    There it has one seat.
    """
    rng = Random(derive_seed(seed, "play", iteration))
    shares = dict.fromkeys(settings.scripts, settings.scripted_share / len(settings.scripts)) | dict(opponents or {})
    names, bounds = [*shares, LEARNER], list(itertools.accumulate(shares.values()))
    matches = []
    for group, instance in enumerate(draw(task, instances, -(-settings.games // settings.plays), rng)):
        game_seed = derive_seed(seed, "play", iteration, group)
        other = names[bisect.bisect(bounds, rng.random())]
        if other in settings.scripts and not task.start(instance, game_seed).scriptable:
            other = LEARNER
        seating = dict.fromkeys(task.roles(instance.game), other)
        if other != LEARNER and seating:
            seating[rng.choice(list(seating))] = LEARNER
        for play in range(settings.plays):
            matches.append(Match(f"{iteration}-{group}-{play}", instance, game_seed, seating, LEARNER))
    return matches[: settings.games]
