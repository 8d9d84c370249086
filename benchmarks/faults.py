"""Kills each stage at random moments, resumes it, and compares the result with that of a run left in peace."""

import argparse
import contextlib
import io
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this file runs as a script, from any folder
os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="", TOKENIZERS_PARALLELISM="false")  # so that it can fork

from tabulate import tabulate

from foresight.cli.main import main
from tests.runs import as_flags, quick_flags, results

FLAGS = as_flags({"runtime.save_seconds": 0, "runtime.parallel_games": 1, "sft.kl": 0.1, "chat.reply_tokens": 4})
RUN = ["tiny", "WordTaboo"]
STAGES = {  # by folder, each with a command that runs it
    "data": ["data", "WordTaboo"],
    "base": ["sft", *RUN],
    "sft": ["sft", *RUN],
    "episodes": ["episodes", *RUN],
    "trainset": ["trainset", *RUN],
    "fopo/iteration-1": ["train", *RUN],
    "fopo": ["train", *RUN],
    "fopo-online": ["train", *RUN, "--online", "--league"],
    "eval/fopo": ["eval", *RUN, "--checkpoint=fopo"],
}


def start(stage: str, out: Path) -> int:
    if not (process := os.fork()):
        for stream in (1, 2):
            os.dup2(os.open(out.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        os._exit(main([*STAGES[stage], *quick_flags(out), *FLAGS]))
    return process


def manifest_of(stage: str, out: Path) -> Path | None:
    return next(out.glob("data/*/*/manifest.json" if stage == "data" else f"tiny/*/{stage}/manifest.json"), None)


def is_done(stage: str, out: Path) -> bool:
    return bool((manifest := manifest_of(stage, out)) and json.loads(manifest.read_text())["finished"])


def work_for(stage: str, out: Path, seconds: float) -> float:
    """Kills the process so long after the stage has begun, or at its end. Returns how long it worked."""

    def stamp() -> int | None:
        return manifest.stat().st_mtime_ns if (manifest := manifest_of(stage, out)) else None

    before, began = stamp(), None
    process = start(stage, out)
    while not is_done(stage, out) and time.monotonic() < (began or float("inf")) + seconds:
        if os.waitpid(process, os.WNOHANG)[0]:
            if is_done(stage, out):
                return time.monotonic() - (began or time.monotonic())
            raise RuntimeError(out.with_suffix(".log").read_text()[-3000:])
        began = began or (time.monotonic() if stamp() != before else None)
        time.sleep(0.0005 if seconds < 0.05 else 0.005)
    os.kill(process, signal.SIGKILL)
    os.waitpid(process, 0)
    return time.monotonic() - (began or time.monotonic())


def outputs(stage: str, out: Path) -> object:
    manifest = manifest_of(stage, out)
    assert manifest
    return results(manifest.parent)


def torment(stage: str, peaceful: Path, kills: int, rng: Random) -> dict[str, object]:
    """Only a kill that leaves the stage unfinished counts. A stage that gets to its end is begun again."""
    before, out = shutil.copytree(peaceful, peaceful.with_name("before")), peaceful.with_name("tormented")
    took, landed, same = work_for(stage, peaceful, float("inf")), 0, list[bool]()
    while landed < kills:
        shutil.copytree(before, out)
        while not is_done(stage, out):
            work_for(stage, out, rng.uniform(0, took) if landed < kills else float("inf"))
            landed += not is_done(stage, out)
        same.append(outputs(stage, out) == outputs(stage, peaceful) != {})
        shutil.rmtree(out)
    shutil.rmtree(before)
    return {"stage": stage, "kills": landed, "runs": len(same), "same_result": all(same)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="of each stage")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.redirect_stdout(None), contextlib.redirect_stderr(io.StringIO()):
            main(["train", *RUN, *quick_flags(Path(scratch, "first"))])  # so that no fork has anything left to import
        Path(scratch, "peaceful").mkdir()
        found = [torment(stage, Path(scratch, "peaceful"), args.kills, Random(0)) for stage in args.stages]
    print(json.dumps(found) if args.json else tabulate(found, "keys"))
    sys.exit(not all(stage["same_result"] for stage in found))
