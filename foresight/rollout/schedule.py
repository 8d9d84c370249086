"""The names of RL's players, the drawing of instances, and the teacher's games."""

import itertools
from collections.abc import Sequence
from random import Random

from foresight.config.settings import ByGame, for_game
from foresight.episode import Instance
from foresight.games import Task
from foresight.rollout.play import Match
from foresight.seeds import derive_seed

LEARNER = "policy"
FROZEN = "frozen"  # a version of the policy that does not learn
EXPLOITER, TARGET = "exploiter", "target"  # a best response, and whom it is a response to


def draw(task: Task, instances: Sequence[Instance], count: int, rng: Random) -> list[Instance]:
    """Draws from the task's games in turn. A game's instances repeat only once all have been used."""
    pools = [[instance for instance in instances if instance.game == game.name] for game in task.games]
    cycles = [itertools.cycle(rng.sample(pool, len(pool))) for pool in pools]
    return [next(cycles[i % len(cycles)]) for i in range(count)]


def teaching_matches(
    task: Task, instances: Sequence[Instance], count: int, teacher: ByGame[str], seed: int
) -> list[Match]:
    """Lists games in which the teacher has every seat."""
    matches = []
    for i, instance in enumerate(draw(task, instances, count, Random(derive_seed(seed, "teach")))):
        seating = dict.fromkeys(task.all_roles(instance.game), for_game(teacher, instance.game))
        matches.append(Match(f"sft-{i}", instance, derive_seed(seed, "teach", i), seating))
    return matches
