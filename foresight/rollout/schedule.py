"""Which games are played for teaching and for reinforcement, and by whom."""

import itertools
from collections.abc import Sequence
from random import Random

from foresight.episode import Instance
from foresight.games import GAMES, Task
from foresight.players.scripted import DEFAULT_SCRIPT
from foresight.rollout.play import Match
from foresight.seeds import derive_seed
from foresight.settings import PlaySettings

LEARNER = "policy"


def draw(task: Task, instances: Sequence[Instance], count: int, rng: Random) -> list[Instance]:
    """The task's games in turn. A game's instances repeat only once all have been used."""
    pools = [[instance for instance in instances if instance.game == game.name] for game in task.games]
    cycles = [itertools.cycle(rng.sample(pool, len(pool))) for pool in pools]
    return [next(cycles[i % len(cycles)]) for i in range(count)]


def teaching_matches(task: Task, instances: Sequence[Instance], count: int, teacher: str, seed: int) -> list[Match]:
    chosen = draw(task, instances, count, Random(derive_seed(seed, "teach")))
    return [
        Match(f"sft-{i}", instance, derive_seed(seed, "teach", i), _everyone(instance, teacher))
        for i, instance in enumerate(chosen)
    ]


def selfplay_matches(
    task: Task, instances: Sequence[Instance], settings: PlaySettings, seed: int, iteration: int
) -> list[Match]:
    """The plays of one instance share their prompts and seating, and differ in what is sampled."""
    rng = Random(derive_seed(seed, "play", iteration))
    groups = -(-settings.games // settings.plays)
    matches = []
    for group, instance in enumerate(draw(task, instances, groups, rng)):
        game_seed = derive_seed(seed, "play", iteration, group)
        seating = _everyone(instance, LEARNER)
        if rng.random() < settings.scripted_share and task.start(instance, game_seed).scriptable:
            seating[rng.choice(list(seating))] = DEFAULT_SCRIPT
        for play in range(settings.plays):
            matches.append(Match(f"{iteration}-{group}-{play}", instance, game_seed, seating, LEARNER))
    return matches[: settings.games]


def _everyone(instance: Instance, player: str) -> dict[str, str]:
    return dict.fromkeys(GAMES[instance.game].roles, player)
