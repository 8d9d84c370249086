"""What stages need of a machine: memory for each kind of work, and disk."""

from collections.abc import Collection, Iterable
from typing import Any

from foresight.config.schema import Config
from foresight.games import Task
from foresight.games.gamabench import GAMABENCH
from foresight.rollout.lengths import Lengths
from foresight.runtime.footprint import EVALUATION, ONLINE, PLAY, TRAINING, Load, Shape
from foresight.runtime.machine import Machine
from foresight.stages.base import Stage

_WORK = {
    "data": PLAY,
    "sft": TRAINING,
    "episodes": PLAY,
    "update": TRAINING,
    "online": ONLINE,
    "eval": EVALUATION,
    "cross-play": EVALUATION,
    "exploit": ONLINE,
    "gamabench": PLAY,
}
_TEXT_BYTES, _EPISODE_BYTES = 7, 25  # on disk for a token: as text, and with its id and log-prob


def works_of(stages: Iterable[Stage]) -> set[str]:
    """Returns the kinds of work that these stages give a model."""
    return {_WORK[stage.name] for stage in stages if stage.name in _WORK and (stage.trains or stage.plays)}


def stage_works(task: Task) -> dict[str, str]:
    """Returns the kind of work of each stage that a usual run on the task has."""
    last = "gamabench" if task.name == GAMABENCH else "eval"
    return {stage: _WORK[stage] for stage in ("data", "sft", "episodes", "update", "online", last)}


def load_of(skeleton: Any, config: Config, task: Task, machine: Machine, works: Collection[str]) -> Load:
    """Returns what these kinds of work ask of the machine, for a model whose weights need not be loaded."""
    lengths = Lengths.of(task, config.chat)
    return Load(Shape.of(skeleton), machine, works, config.sft.lora_rank, lengths.cached, lengths.reply_share)


def disk_needs(load: Load, config: Config, task: Task) -> dict[str, float]:
    """Returns the bytes of disk that SFT, one iteration of RL and their evaluations take at most."""
    tokens = Lengths.of(task, config.chat).per_game()
    evaluated = 2 * 5 * config.eval.games  # two checkpoints in five matchups
    played = 2 * config.play.games + evaluated  # the trainset repeats the episodes
    weights = 4 * load.trained
    return {
        "download": 2 * load.shape.parameters,
        "games": 2 * tokens * (_TEXT_BYTES * config.data.dialogues + _EPISODE_BYTES * played),  # written, then moved
        "checkpoints": 3 * weights + 2 * 3 * weights,  # and the old and new state, with Adam's two moments
    }
