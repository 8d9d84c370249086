"""The `doctor` command."""

import importlib.util
import json
import platform
import shutil
from argparse import Namespace
from importlib import metadata
from pathlib import Path

import torch
from tabulate import tabulate

from foresight.cli.choices import choices_from
from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.io.files import Record
from foresight.models.source import find_source
from foresight.runtime.devices import pick_device, pick_dtype, usable_cores, uses_vllm
from foresight.runtime.footprint import GB, advice, capacity
from foresight.runtime.launch import process_count
from foresight.runtime.plugins import install_command
from foresight.stages.execution import load_of
from foresight.stages.run import Run

_CORE = ("foresight-optim", "torch", "transformers", "peft", "trl", "accelerate")
_EXTRAS = {
    "vllm": "vllm", "deepspeed": "deepspeed", "four-bit": "bitsandbytes", "ray": "ray", "pettingzoo": "pettingzoo",
    "openspiel": "pyspiel", "langchain": "langchain_core", "tensorboard": "tensorboard", "aim": "aim",
    "wandb": "wandb", "trackio": "trackio",
}  # fmt: skip


def doctor(args: Namespace) -> None:
    """Runs `doctor`, which describes this machine and says whether a run would fit on it."""
    if args.model and not args.task:
        raise UserError("Give a TASK with the MODEL, as in: foresight doctor Qwen3-8B WordTaboo")
    report = {
        "hardware": _hardware(args.out),
        "versions": {package: metadata.version(package) for package in _CORE},
        "extras": {extra: bool(importlib.util.find_spec(module)) for extra, module in _EXTRAS.items()},
    }
    if args.model:
        source = find_source(args.model)
        report["run"] = _run(Run.open(source, *choices_from(args, source.name).resolve(), args.out))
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
    }


def _run(run: Run) -> Record:
    runtime, load = run.config.runtime, load_of(run)
    found: Record = {
        "device": str(pick_device(runtime)),
        "precision": str(pick_dtype(runtime)).removeprefix("torch."),
        "engine": "vllm" if uses_vllm(runtime) else "transformers",
        "processes": process_count(runtime),
        "capacity_gb": round(capacity(runtime) / GB, 1),
    }
    if load is None:
        return found | {"verdict": "It should fit."}
    needs = {f"{work}_gb": round(need / GB, 1) for work, need in load.estimate(runtime).items()}
    return found | {"parameters": load.shape.parameters, **needs, "verdict": advice(load, runtime, capacity(runtime))}


def _table(title: str, facts: Record) -> str:
    def shown(key: str, value: object) -> str:
        if title == "extras":
            return "installed" if value else "missing"
        return ", ".join(value) or "none" if isinstance(value, list) else str(value)

    lines = [(key.replace("_gb", ", GB").replace("_", " "), shown(key, value)) for key, value in facts.items()]
    return tabulate(lines, [title, ""], disable_numparse=True)
