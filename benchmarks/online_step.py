"""Times an online step of `tiny` on RSA with 128 games, in this checkout and in an older one, from the same SFT."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from tabulate import tabulate

SELF_PLAY = ["play.roles=[]", "play.scripted_share=0", "play.plays=2", "train.hold=0"]
ARMS = {"the recipe's FoPO": ("fopo", []), "GRPO in self-play": ("grpo", SELF_PLAY)}
STEPS, WARM_UP = 30, 5


def stamp(step: Any) -> None:
    """This is the callback, which logs when each step ended."""
    step.metrics["clock"] = time.perf_counter()


def foresight(checkout: Path, folder: Path, *arguments: str) -> Path:
    """Runs a command with the checkout's code, and returns the folder that it made."""
    command, variables = [sys.executable, "-m", "foresight", *arguments], os.environ | {"PYTHONPATH": str(checkout)}
    done = subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.PIPE, text=True)
    return folder / done.stdout.strip()


def step_seconds(checkout: Path, sft: Path, algorithm: str, settings: list[str]) -> list[float]:
    """Trains from `sft`, and returns each step's time."""
    settings = [*settings, "online.games=128", f"online.steps={STEPS}", "online.validate_every=0", "online.keep=last"]
    flags = [f"--algo={algorithm}", f"--from={sft}", f"--callback={__file__}:stamp", *(f"--set={s}" for s in settings)]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(sft.parents[2], Path(folder) / "runs")  # so that neither checkout meets what the other stored
        run = foresight(checkout, Path(folder), "train", "tiny", "RSA", "--online", *flags)
        clocks = [json.loads(line)["clock"] for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [end - start for start, end in pairwise(clocks[WARM_UP:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("older", type=Path, help="a checkout of an earlier commit")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    checkouts, rows = [args.older.resolve(), Path(__file__).parents[1]], []
    with tempfile.TemporaryDirectory() as folder:
        sft = foresight(checkouts[0], Path(folder), "sft", "tiny", "RSA")
        for name, arm in ARMS.items():
            times: list[list[float]] = [[], []]
            for _ in range(args.repeats):
                for own, checkout in zip(times, checkouts, strict=True):
                    own += step_seconds(checkout, sft, *arm)
            older, now = map(median, times)
            rows.append((name, older, now, now / older))
    print(tabulate(rows, ["median seconds a step", "older", "this", "ratio"], floatfmt=".3f"))


if __name__ == "__main__":
    main()
