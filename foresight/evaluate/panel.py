"""Held-out games beside or against a fixed panel, which shows what self-play alone would hide."""

from collections.abc import Sequence
from random import Random

from foresight.episode import Instance
from foresight.games import GAMES, Task
from foresight.players.scripted import script_name
from foresight.progress import notice_once
from foresight.rollout.play import Match
from foresight.rollout.schedule import LEARNER, draw
from foresight.seeds import derive_seed
from foresight.settings import EvalSettings

SFT = "sft"


def panel_matches(
    task: Task, instances: Sequence[Instance], settings: EvalSettings, seed: int, against_sft: bool
) -> list[Match]:
    """Every checkpoint meets the same instances, wordings and random numbers."""
    chosen = draw(task, instances, settings.games * len(task.games), Random(derive_seed(seed, "eval")))
    matches = []
    for i, instance in enumerate(chosen):
        game, game_seed = GAMES[instance.game], derive_seed(seed, "eval", i)
        others = [SFT] if against_sft and not game.cooperative else []
        if not task.start(instance, game_seed).scriptable:
            notice_once(f"The scripted player cannot play some instances of {game.name}, and sits those out.")
        elif settings.partner_games is None or i < settings.partner_games * len(task.games):
            others.append(script_name(game, settings.partner))
        seatings = {"self": dict.fromkeys(game.roles, LEARNER)} if game.cooperative else {}
        for other in others:
            for role in game.roles:
                seatings[f"{role}-{other}"] = dict.fromkeys(game.roles, other) | {role: LEARNER}
        matches += [Match(f"{i}-{name}", instance, game_seed, seats, LEARNER) for name, seats in seatings.items()]
    return matches
