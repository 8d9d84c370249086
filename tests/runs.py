"""Running commands, and reading what they leave."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
_QUICK = {
    "tiny.steps": 6, "data.train": 20, "data.validation": 2, "data.test": 4, "data.dialogues": 12,
    "sft.dialogues_per_step": 4, "play.games": 8, "chat.reply_tokens": 8, "train.turns_per_step": 8, "eval.games": 4,
    "eval.cross_games": 2, "eval.exploit_steps": 2, "online.steps": 3, "online.games": 4, "online.validation_games": 2,
    "matrix.rounds": 3, "critic.width": 8,
    "taboo.tie_penalty": 0.5,  # so that even games of gibberish have advantages
}  # fmt: skip
LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


def as_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def quick_flags(out):
    return ["--preset=smoke", f"--out={out}", *as_flags(_QUICK)]


@functools.cache
def _can_seal():
    return shutil.which("unshare") and subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode == 0


def run_sealed(*arguments, **variables):
    """Runs Python, which must succeed. Where that can be had, in a network of its own with nothing but loopback."""
    python = ["unshare", "-rn", sys.executable, "-c", LOOPBACK_UP] if _can_seal() else [sys.executable]
    environment = {k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"} | {"PYTHONPATH": str(ROOT)} | variables
    done = subprocess.run([*python, *map(str, arguments)], capture_output=True, text=True, env=environment, timeout=900)
    assert done.returncode == 0, done.stderr[-6000:]
    return done


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def metrics(folder):
    return lines(Path(str(folder).strip(), "metrics.jsonl"))


def results(out):
    """Every result file, less the speeds in the metrics."""
    found = {}
    for path in out.rglob("*"):
        if path.name == "metrics.jsonl":
            found[path.relative_to(out)] = [step | {"tokens_per_second": 0} for step in lines(path)]
        elif path.suffix in (".jsonl", ".safetensors") and "work" not in path.relative_to(out).parts:
            found[path.relative_to(out)] = path.read_bytes()
    return found


def distance(one, other):
    """The largest difference between two checkpoints' weights."""
    from safetensors.torch import load_file

    first, second = (load_file(next(Path(str(folder).strip()).glob("*.safetensors"))) for folder in (one, other))
    assert {name: weight.shape for name, weight in first.items()} == {name: w.shape for name, w in second.items()}
    return max(float((first[name] - second[name]).abs().max()) for name in first)


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)
