"""Carry out a plan with a model: on as many processes as it takes, if it can fit."""

import os
from collections.abc import Callable, Sequence

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.models.checks import skeleton
from foresight.rollout.engines.cluster import worker_shape
from foresight.rollout.engines.vllm_hosts import Server
from foresight.runtime import ranks
from foresight.runtime.devices import pick_device
from foresight.runtime.footprint import Load, Shape, check_fit
from foresight.runtime.launch import launch, must_launch, process_count
from foresight.runtime.plugins import check_installed
from foresight.stages.base import Stage
from foresight.stages.freshness import check
from foresight.stages.run import Run
from foresight.stages.runner import execute


def execute_run(run: Run, stages: Sequence[Stage], command: Callable[[], int]) -> None:
    """Makes the stages here, or in processes that each call `command`, which must ask for the same stages."""
    runtime, to_do = run.config.runtime, check(stages) if ranks.is_first() else []
    trains = any(stage.trains for stage in to_do)
    if to_do:
        check_ready(run, trains)
    if trains and must_launch(runtime):
        launch(command, runtime)
        return
    if "RANK" in os.environ:
        process_count(runtime)
        ranks.join(pick_device(runtime).type == "cpu")
    execute(stages, run.config)


def load_of(run: Run, trains: bool = True) -> Load | None:
    """Returns what the run asks of its devices, or None for `tiny`, which fits anywhere."""
    if run.base_stage:
        return None
    return Load(Shape.of(skeleton(run.base)), run.config.sft.lora_rank, process_count(run.config.runtime), trains)


def check_dry_run(run: Run, stages: Sequence[Stage]) -> None:
    """Refuses what `execute_run` would refuse of these stages, without starting any process."""
    if to_do := check(stages):
        process_count(run.config.runtime)
        _check_means(run, any(stage.trains for stage in to_do))


def check_ready(run: Run, trains: bool) -> None:
    """Refuses a run that lacks an extra, a server, the memory or the workers that it needs."""
    runtime = run.config.runtime
    _check_means(run, trains)
    if runtime.workers and not (trains and must_launch(runtime)):
        worker_shape(runtime)


def check_extras(runtime: RuntimeSettings) -> None:
    """Refuses runtime settings that need an extra which is not installed."""
    extras = [
        ("vllm", "vllm", runtime.engine == "vllm" and not runtime.workers),
        ("deepspeed", "deepspeed", runtime.deepspeed is not None),
        ("bitsandbytes", "four-bit", runtime.four_bit),
        ("ray", "ray", runtime.workers is not None),
        *((tracker, tracker, True) for tracker in runtime.trackers),
    ]
    for module, extra, needed in extras:
        if needed:
            check_installed(module, extra)


def _check_means(run: Run, trains: bool) -> None:
    runtime = run.config.runtime
    check_extras(runtime)
    if runtime.four_bit and not run.config.sft.lora_rank:
        raise UserError("4-bit weights cannot be trained. Use an sft.lora_rank above 0.")
    if "://" in runtime.engine:
        Server(run.base.location, runtime)  # which says if nobody answers, or with another model
    if load := load_of(run, trains):
        check_fit(load, runtime)
