"""What stages need of a machine: extras, servers and memory. PyTorch is imported only to check them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from foresight.config.schema import Config
from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.games import Task
from foresight.games.gamabench import GAMABENCH
from foresight.hardware import EVALUATION, ONLINE, PLAY, TRAINING
from foresight.rollout.lengths import Lengths
from foresight.runtime import check_installed
from foresight.stages.common.run import Run, check_model
from foresight.workflow.stage import Stage

if TYPE_CHECKING:
    from foresight.hardware.footprint import Load
    from foresight.hardware.machine import Machine

_WORK = dict.fromkeys(["data", "episodes", "gamabench"], PLAY) | dict.fromkeys(["sft", "update"], TRAINING)
_WORK |= dict.fromkeys(["online", "exploit"], ONLINE) | dict.fromkeys(["eval", "cross-play"], EVALUATION)


def works_of(stages: Iterable[Stage]) -> set[str]:
    """Returns the kinds of work that these stages give a model."""
    return {_WORK[stage.name] for stage in stages if stage.name in _WORK and (stage.trains or stage.plays)}


def stage_works(task: Task) -> dict[str, str]:
    """Returns the kind of work of each stage that a usual run on the task has."""
    last = "gamabench" if task.name == GAMABENCH else "eval"
    return {stage: _WORK[stage] for stage in ("data", "sft", "episodes", "update", "online", last)}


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


def check_resources(run: Run, works: Collection[str]) -> None:
    """Refuses these kinds of work if the model, an extra, a server, the processes or the memory is not to be had."""
    from foresight.hardware.devices import pick_device, suits_vllm
    from foresight.hardware.footprint import check_fit
    from foresight.hardware.machine import Machine
    from foresight.models.checks import skeleton
    from foresight.rollout.engines.vllm_hosts import Server

    runtime = run.config.runtime
    machine = Machine.here(runtime)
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
        check_fit(load_of(skeleton(run.base), run.config, run.task, machine, works), runtime)


def load_of(skeleton: Any, config: Config, task: Task, machine: Machine, works: Collection[str]) -> Load:
    """Returns what these kinds of work ask of the machine, for a model whose weights need not be loaded."""
    from foresight.hardware.footprint import Load, Shape

    lengths = Lengths.of(task, config.chat)
    return Load(Shape.of(skeleton), machine, config.sft.lora_rank, works, lengths.cached, lengths.reply_share)
