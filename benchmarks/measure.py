"""Clocks and options that the benchmarks share."""

import argparse
import platform
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch

from benchmarks.workload import RANDOM_8B
from foresight.config.settings import RuntimeSettings
from foresight.resolve.choices import Choices


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="SmolLM2-135M-Instruct", help=f"any MODEL, or {RANDOM_8B} (no download)")
    parser.add_argument("--layers", type=int, help="cut the model down to this many layers")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")


def preset_for(device: str) -> str:
    """What the scripts use by default on this device."""
    return "gpu" if device == "cuda" else "cpu"


def runtime_for(args: argparse.Namespace) -> RuntimeSettings:
    choices = Choices("WordTaboo", preset=preset_for(args.device), assignments=[f"runtime.device={args.device}"])
    return choices.resolve()[0].runtime


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = _clock()
    work(*arguments)
    return _clock() - began


def _clock() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def hardware(device: str) -> str:
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1] for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    )
    processor = f"{names[0].strip() if names else platform.processor()}, {torch.get_num_threads()} threads"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "transformers", "trl", "peft"))
    return f"{torch.cuda.get_device_name() if device == 'cuda' else processor}; {versions}"
