"""Carry out a plan with a model: on as many processes as it takes, if it can fit."""

import os
from collections.abc import Callable, Collection, Sequence

from foresight.config.schema import Config
from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.runtime import ranks
from foresight.runtime.plugins import check_installed
from foresight.stages.base import Stage
from foresight.stages.freshness import check
from foresight.stages.run import Run, check_model
from foresight.stages.runner import execute


def execute_run(config: Config, run: Run | None, stages: Sequence[Stage], command: Callable[[], int]) -> None:
    """Makes the stages here, or in processes that each call `command`, which must ask for the same stages."""
    to_do = check(stages) if ranks.is_first() else []
    if to_do or "RANK" in os.environ:
        _execute_with_means(config, run, stages, to_do, command)
    else:
        execute(stages, config)  # which only says where the results are


def _execute_with_means(
    config: Config, run: Run | None, stages: Sequence[Stage], to_do: Sequence[Stage], command: Callable[[], int]
) -> None:
    from foresight.rollout.engines.cluster import worker_shape
    from foresight.runtime.devices import pick_device
    from foresight.runtime.launch import launch, must_launch, process_count
    from foresight.stages.needs import works_of

    runtime = config.runtime
    launches = must_launch(runtime) and any(stage.is_shared(runtime) for stage in to_do)
    if run and to_do:
        _check_means(run, works_of(to_do))
        if runtime.workers and not launches:
            worker_shape(runtime)
    if launches:
        launch(command, runtime)
        return
    if "RANK" in os.environ:
        process_count(runtime)
        ranks.join(pick_device(runtime).type == "cpu")
    execute(stages, config)


def check_dry_run(run: Run, stages: Sequence[Stage]) -> None:
    """Refuses what `execute_run` would refuse of these stages, without starting any process."""
    from foresight.runtime.launch import process_count
    from foresight.stages.needs import works_of

    if to_do := check(stages):
        process_count(run.config.runtime)
        _check_means(run, works_of(to_do))


def check_can_play(run: Run) -> None:
    """Refuses to load a checkpoint for play without the extra, the server or the memory that it needs."""
    from foresight.runtime.footprint import PLAY

    _check_means(run, [PLAY])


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


def _check_means(run: Run, works: Collection[str]) -> None:
    from foresight.models.checks import skeleton
    from foresight.rollout.engines.vllm_hosts import Server
    from foresight.runtime.devices import pick_device, suits_vllm
    from foresight.runtime.footprint import check_fit
    from foresight.runtime.machine import Machine
    from foresight.stages.needs import load_of

    runtime = run.config.runtime
    pick_device(runtime)
    if not run.base_stage:
        check_model(run.base, run.config)
    check_extras(runtime)
    if runtime.four_bit and not run.config.sft.lora_rank:
        raise UserError("4-bit weights cannot be trained. Use an sft.lora_rank above 0.")
    if runtime.engine == "vllm" and pick_device(runtime).type == "cuda" and not suits_vllm(runtime):
        raise UserError("On a GPU, vLLM takes adapters only in 16 bits. Use bfloat16, or --engine transformers.")
    if "://" in runtime.engine:
        Server(run.base.location, runtime)  # which says if nobody answers, or with another model
    if works and not run.base_stage:  # tiny fits anywhere
        check_fit(load_of(skeleton(run.base), run.config, run.task, Machine.here(runtime), works), runtime)
