"""From the runtime settings to an engine."""

from typing import Any

from foresight.config.settings import RuntimeSettings
from foresight.hardware.devices import pick_device, uses_vllm
from foresight.models.loading import Policy, load_model
from foresight.rollout.engines.base import Engine, LocalEngine
from foresight.rollout.engines.vllm import VllmEngine
from foresight.rollout.engines.vllm_hosts import free_gpu
from foresight.rollout.engines.workers import RayEngine, clear_workers, pool_for
from foresight.runtime import notice_once


def open_engine(policy: Policy, runtime: RuntimeSettings, context: int, learner: Any = None) -> Engine:
    """Open the engine that the runtime settings ask for. `learner` is the policy's model, if it is in training."""
    swappable = learner is None or policy.adapter is not None
    if runtime.workers and (swappable or policy.checkpoint):
        return RayEngine(policy, runtime, context, open_engine)
    if uses_vllm(runtime) and swappable:
        engine = VllmEngine(policy, runtime, context)
        if engine.has_rival():
            notice_once("vLLM is busy with another model, so our own sampler plays this one.")
        elif engine.starts():
            return engine
    free_gpu()
    # Under ZeRO-3 every pass needs all processes, and their games do not keep step.
    whole = learner if learner is not None and runtime.deepspeed != "zero3" else load_model(policy, runtime)
    return LocalEngine(whole, runtime.pack_tokens)


def games_at_once(runtime: RuntimeSettings) -> int:
    """Return how many games can be in play at the same time, over all workers."""
    in_vllm = uses_vllm(runtime) and pick_device(runtime).type == "cuda" and not LocalEngine.in_use()
    games = runtime.vllm_games if in_vllm and not runtime.samples_elsewhere else runtime.parallel_games
    return games * (len(pool_for(runtime).workers) if runtime.workers else 1)


def make_room() -> None:
    """Make vLLM and Ray's workers give up their GPUs, before a model is loaded to be trained or to score."""
    free_gpu()
    clear_workers()
