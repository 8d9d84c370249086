"""The `doctor` command."""

import importlib.util
import json
import os
import platform
import shutil
import sysconfig
from argparse import Namespace
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import torch
from tabulate import tabulate

from foresight import __version__
from foresight.algorithms.fopo import Fopo
from foresight.cli.choices import choices_from
from foresight.config.schema import Config
from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.games import Task
from foresight.hardware.devices import has_gpu
from foresight.hardware.footprint import Load, advice
from foresight.hardware.machine import GB, Machine, capacity
from foresight.io import Record
from foresight.models.checks import config_of, skeleton_of
from foresight.models.source import Source, find_source, without_the_hub
from foresight.planning.forecast import Cost, Forecast, total
from foresight.planning.planner import Planner
from foresight.planning.resources import load_of, stage_works
from foresight.records.manifest import PACKAGE
from foresight.resolve.choices import Choices
from foresight.runtime import install_command, usable_cores

_CORE = ("torch", "transformers", "peft", "accelerate")
_EXTRAS = {
    "vllm": "vllm", "deepspeed": "deepspeed", "four-bit": "bitsandbytes", "ray": "ray", "pettingzoo": "pettingzoo",
    "openspiel": "pyspiel", "langchain": "langchain_core", "tensorboard": "tensorboard", "aim": "aim",
    "wandb": "wandb", "trackio": "trackio", "textarena": "textarena", "lm-eval": "lm_eval",
}  # fmt: skip


def doctor(args: Namespace) -> None:
    """Runs `doctor`, which describes this machine and says whether a run would fit on it, or on `--gpus`."""
    if (args.model or args.gpus) and not args.task:
        raise UserError("Give a MODEL and a TASK, as in: foresight doctor Qwen3-8B WordTaboo --gpus 4x80")
    report = {
        "hardware": _hardware(args.out),
        "versions": {PACKAGE: __version__} | {package: metadata.version(package) for package in _CORE},
        "extras": {extra: bool(importlib.util.find_spec(module)) for extra, module in _EXTRAS.items()},
    }
    if args.model:
        source = without_the_hub(find_source(args.model)) if args.gpus else find_source(args.model)
        choices = Planner(source, choices_from(args, source.name), args.out).choices
        is_sized = args.preset or choices.stored.preset or not args.gpus
        choices = choices if is_sized else replace(choices, preset="gpu")
        config, task = choices.resolve()
        machine = Machine.described(args.gpus, config.runtime) if args.gpus else Machine.here(config.runtime)
        report |= _plan(source, config, task, machine) | _costs(source, choices, machine)
    tables = [*map(_table, report, report.values()), f"To add an extra: {install_command('NAME')}"]
    print(json.dumps(report) if args.json else "\n\n".join(tables))


def _hardware(out: Path) -> Record:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    existing = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.exists())
    return {
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "cores": usable_cores(),
        "memory_gb": round(capacity(RuntimeSettings(device="cpu")) / GB, 1),
        "free_disk_gb": round(shutil.disk_usage(existing).free / GB, 1),
        "gpus": [f"{card.name} ({card.total_memory / GB:.0f} GB)" for card in cards],
        "vllm_lacks": _vllm_lacks() if importlib.util.find_spec("vllm") else [],
    } | _gpu_trouble()


def _vllm_lacks() -> list[str]:
    """Triton compiles vLLM's LoRA kernels when they are first used."""
    compiler = any(map(shutil.which, [os.environ.get("CC", "gcc"), "clang"]))
    headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return ["a C compiler"] * (not compiler) + ["Python.h"] * (not headers)


def _gpu_trouble() -> Record:
    try:
        has_gpu()
    except UserError as error:  # which is what the user came to find out
        return {"trouble": str(error)}
    return {}


def _plan(source: Source, config: Config, task: Task, machine: Machine) -> dict[str, Record]:
    runtime = machine.settled(config.runtime)
    run: Record = {
        "device": machine.device,
        "precision": runtime.precision,
        "engine": runtime.engine,
        "processes": machine.processes,
        "capacity_gb": round(machine.memory / GB, 1),
    }
    if not source.location:  # tiny
        return {"run": run | {"verdict": "It should fit."}}
    works = stage_works(task)
    load = load_of(skeleton_of(config_of(source), source), config, task, machine, {*works.values()})
    needs = {f"{work}_gb": round(need / GB, 1) for work, need in sorted(load.estimate(config.runtime).items())}
    return {
        "run": run | {"parameters": load.shape.parameters, **needs, "verdict": advice(load, config.runtime)},
        "stages": {stage: _fit(replace(load, works=[work]), config.runtime) for stage, work in works.items()},
    }


def _costs(source: Source, choices: Choices, machine: Machine) -> dict[str, Record]:
    """Estimates `fopo.sh` and then `eval.sh`, which evaluates SFT and FoPO."""
    (config, task), forecast = choices.resolve(Fopo), Forecast(machine)
    iterations, last = max(config.iterations, len(config.play.levels)), list(stage_works(task))[-1]
    counts = {"data": 1, "base": not source.location, "sft": 1}
    counts |= dict.fromkeys(["episodes", "trainset", "update"], iterations) | {"train": 1, last: 2}
    costs = {kind: (forecast.of_kind(kind, source, config, task) or Cost()) * n for kind, n in counts.items() if n}
    disk = {"download": forecast.download(source, config).disk}
    disk["games"] = sum(costs[kind].disk for kind in ("data", "episodes", "trainset", last))
    # While it trains, a stage also holds the old and the new state, each with Adam's two moments.
    disk["checkpoints"] = total(costs.values()).disk - disk["games"] + 6 * costs["train"].disk
    shown = {
        kind: cost.as_record() for kind, cost in (costs | {"total": total(costs.values())}).items() if cost.seconds
    }
    return {
        "tokens": {kind: cost["tokens"] for kind, cost in shown.items()},
        "hours": {kind: cost["hours"] for kind, cost in shown.items()} | {"of one device, from": forecast.basis},
        "disk": {f"{part}_gb": round(size / GB, 1) for part, size in (disk | {"total": sum(disk.values())}).items()},
    }


def _fit(load: Load, runtime: RuntimeSettings) -> str:
    need = max(load.estimate(runtime).values(), default=None)
    if need is None:
        return "is played elsewhere"
    if load.vllm_shortfall(runtime):
        return "does not fit in vLLM's share"
    return f"{'fits' if need <= load.machine.memory else 'does not fit'}: {need / GB:.1f} GB"


def _table(title: str, facts: Record) -> str:
    def shown(key: str, value: object) -> str:
        if title == "extras":
            return "installed" if value else "missing"
        return ", ".join(value) or "none" if isinstance(value, list) else str(value)

    lines = [(key.replace("_gb", ", GB").replace("_", " "), shown(key, value)) for key, value in facts.items()]
    return tabulate(lines, [title, ""], disable_numparse=True)
