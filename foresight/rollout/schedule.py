"""Which games are played for teaching and for reinforcement, and by whom."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from random import Random

from foresight.config.settings import PlaySettings
from foresight.episode import Instance
from foresight.errors import UserError, suggest
from foresight.games import Task
from foresight.rollout.play import Match
from foresight.seeds import derive_seed

LEARNER = "policy"
FROZEN = "frozen"  # a version of the policy that does not learn
EXPLOITER, TARGET = "exploiter", "target"  # a best response, and whom it is a response to
ALL_ROLES = "all"


def draw(task: Task, instances: Sequence[Instance], count: int, rng: Random) -> list[Instance]:
    """Draws from the task's games in turn. A game's instances repeat only once all have been used."""
    pools = [[instance for instance in instances if instance.game == game.name] for game in task.games]
    cycles = [itertools.cycle(rng.sample(pool, len(pool))) for pool in pools]
    return [next(cycles[i % len(cycles)]) for i in range(count)]


def teaching_matches(task: Task, instances: Sequence[Instance], count: int, teacher: str, seed: int) -> list[Match]:
    """Lists games in which the teacher has every seat."""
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
    level: int = 0,
) -> list[Match]:
    """Lists games for RL. The plays of one instance share their prompts and seating, and differ in what is sampled.

    The learner has every role that is trained at this level, and the frozen partner any others. In the shares of the
    scripted players, of the frozen partner and of `opponents`, the learner has just one of its roles.
    """
    rng = Random(derive_seed(seed, "play", iteration))
    shares = dict.fromkeys(settings.scripts, settings.scripted_share / len(settings.scripts)) | dict(opponents or {})
    shares[FROZEN] = settings.frozen_share * (1 - sum(shares.values()))
    names, bounds = [*shares, LEARNER], list(itertools.accumulate(shares.values()))
    matches = []
    for group, instance in enumerate(draw(task, instances, -(-settings.games // settings.plays), rng)):
        game_seed = derive_seed(seed, "play", iteration, group)
        other = names[bisect.bisect(bounds, rng.random())]
        if other in settings.scripts and not task.start(instance, game_seed).scriptable:
            other = LEARNER
        trained = trained_roles(task, instance.game, settings, level)
        if other != LEARNER and trained:
            trained = [rng.choice(trained)]
        partner = FROZEN if other == LEARNER else other
        seating = {role: LEARNER if role in trained else partner for role in task.roles(instance.game)}
        for play in range(settings.plays):
            matches.append(Match(f"{iteration}-{group}-{play}", instance, game_seed, seating, LEARNER))
    return matches[: settings.games]


def level_at(settings: PlaySettings, spent: int, budget: int) -> int:
    """Returns the level, counted from 0, of a run that has spent so much of its budget."""
    return spent * len(settings.levels) // budget


def trained_roles(task: Task, game: str, settings: PlaySettings, level: int) -> list[str]:
    """Lists the game's roles that learn at this level. A game in which no named role is open trains all."""
    named = _named_roles(settings, settings.levels[level] if settings.levels else ALL_ROLES)
    return [role for role in task.roles(game) if role.casefold() in named] or list(task.roles(game))


def check_roles(task: Task, settings: PlaySettings) -> None:
    """Refuses `play.roles` or `play.levels` if one of them names a role that no game has."""
    known = [role for game in task.settings for role in task.all_roles(game)]
    for level in (ALL_ROLES, *settings.levels):
        for role in sorted(_named_roles(settings, level) - set(map(str.casefold, known))):
            setting = "play.roles" if level == ALL_ROLES else "play.levels"
            raise UserError(f"{setting}: {task.name} has no role {role!r}. {suggest(role, known)}")


def _named_roles(settings: PlaySettings, level: str) -> set[str]:
    roles = settings.roles if level.strip().casefold() == ALL_ROLES else level.split("+")
    return {role.strip().casefold() for role in roles}
