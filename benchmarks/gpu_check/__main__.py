"""Runs every stage on random weights of Llama-3-8B's shape, on all GPUs, and reports what each took."""

import argparse
import importlib.metadata
import json
import os
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", VLLM_NO_USAGE_STATS="1")

PARTS = ("sft", "episodes", "ppo", "fopo", "online", "evaluation", "vllm", "deepspeed", "speed")


def arguments() -> argparse.Namespace:
    """Reads the command line."""
    parser = argparse.ArgumentParser("check_gpu.sh", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run the same code at a tiny size, on the CPU")
    parser.add_argument("--out", type=Path, default=Path("runs/check-gpu"), help="for the report and the logs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--minutes", type=float, default=9.5, help="stop after this long; default: 9.5")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for every stage")
    return parser.parse_args()


def missing_packages() -> list[str]:
    """Lists what Foresight needs and this environment lacks, since it may be one that we did not install."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    names = (Requirement(line).name for line in project["dependencies"])
    return [name for name in names if not any(importlib.metadata.distributions(name=name))]


def as_text(report: dict[str, Any]) -> str:
    """Lays out the report, with a line for each figure."""
    lines = [report["hardware"]]
    for part in report["parts"]:
        lines.append(f"\n{part['part']}: {part['result']}")
        figures = {key: value for key, value in part.items() if key not in ("part", "result")}
        lines += [f"  {key:24}{v:.4g}" if isinstance(v, float) else f"  {key:24}{v}" for key, v in figures.items()]
    return "\n".join(lines) + "\n"


def main() -> int:
    """Returns 0 if every part that could be tried here has passed."""
    args, began = arguments(), time.monotonic()
    if missing := missing_packages():
        print(f"error: {sys.executable} lacks {', '.join(missing)}. See docs/scaling.md.", file=sys.stderr)
        return 2

    from benchmarks.gpu_check.parts import Check
    from foresight.errors import UserError

    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:  # the weights take 16 GB
        try:
            check = Check.prepare(args.rehearse, args.set, Path(scratch), args.out, began + 60 * args.minutes)
        except UserError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        report: dict[str, Any] = {"hardware": check.hardware, "parts": []}
        for name in args.only:
            report["parts"].append(check.run(name))
            print(f"{name}: {report['parts'][-1]['result']}", file=sys.stderr)
            # After each part, so that a job which is cut off keeps what it has found.
            (args.out / "report.json").write_text(json.dumps(report, indent=1))
            (args.out / "report.txt").write_text(as_text(report))
    print(f"{as_text(report)}\nThe report and the logs are in {args.out}.")
    return int(any(part["result"] not in ("passed", "skipped") for part in report["parts"]))


if __name__ == "__main__":
    sys.exit(main())
