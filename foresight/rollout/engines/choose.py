"""From the runtime settings to an engine."""

from typing import Any

from foresight.config.settings import RuntimeSettings
from foresight.models.loading import Policy, is_adapter, load_model
from foresight.rollout.engines.base import Engine
from foresight.rollout.engines.local import LocalEngine
from foresight.rollout.engines.vllm import VllmEngine
from foresight.rollout.engines.workers import RayEngine, pool_for
from foresight.runtime.devices import uses_vllm


def open_engine(policy: Policy, runtime: RuntimeSettings, context: int, learner: Any = None) -> Engine:
    """Open the engine that the runtime settings ask for. `learner` is the policy's model, if it is in training."""
    swappable = learner is None or (policy.checkpoint is not None and is_adapter(policy.checkpoint))
    if runtime.workers and (swappable or policy.checkpoint):
        return RayEngine(policy, runtime, context, open_engine)
    if uses_vllm(runtime) and swappable:
        return VllmEngine(policy, runtime, context)
    # Under ZeRO-3 every pass needs all processes, and their games do not keep step.
    whole = learner if learner is not None and runtime.deepspeed != "zero3" else load_model(policy, runtime)
    return LocalEngine(whole, runtime.pack_tokens)


def games_at_once(runtime: RuntimeSettings) -> int:
    """Return how many games can be in play at the same time, over all workers."""
    return runtime.parallel_games * (len(pool_for(runtime).workers) if runtime.workers else 1)
