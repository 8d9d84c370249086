"""Stages that experiments share, such as SFT, in several variants side by side."""

from collections.abc import Callable
from typing import TypeVar

from foresight.config.schema import Config
from foresight.io.manifest import hash_input
from foresight.seeds import derive_seed
from foresight.stages.base import Stage, in_order
from foresight.stages.freshness import conflicts

S = TypeVar("S", bound=Stage)


def usual_or_variant(stage_named: Callable[[str], S], name: str, config: Config, may_branch: bool) -> S:
    """Plans a stage under its usual name, or as a variant such as `sft-1a2b3c` if that name is taken by other work.

    A variant is named after what it is made from, so that all experiments which ask for it find it again.
    """
    usual = stage_named(name)
    if usual.state == "missing":
        return usual
    variant = stage_named(f"{name}-{_digest(usual, config)}")
    return variant if variant.state != "missing" or (may_branch and conflicts(usual)) else usual


def _digest(stage: Stage, config: Config) -> str:
    earlier = [need.folder for need in in_order(stage.needs)]
    outside = [s for s in stage.inputs.values() if isinstance(s, str) or not {s, s.parent} & set(earlier)]
    made_from = config.unusual(stage.settings), [folder.name for folder in earlier], [*map(hash_input, outside)]
    return f"{derive_seed(*made_from):012x}"[:6]
