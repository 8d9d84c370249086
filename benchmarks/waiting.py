"""Does anything wait that need not? python -m benchmarks.waiting

`slots` is the share of the time for which a server with a long tail of reply times is kept busy. `lag` times online
steps of `tiny`, whose games a Ray worker on another core plays, with and without `online.lag`.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import fmean

os.environ["OMP_NUM_THREADS"] = "1"  # the trainer has one core, and the worker another

from foresight.config.loading import Choices
from foresight.config.settings import EndpointSettings
from foresight.models.source import find_source
from foresight.rollout.play import play
from foresight.rollout.players.endpoint import Endpoint, EndpointPlayer
from foresight.rollout.schedule import teaching_matches
from foresight.runtime.cleanup import PLAN, STAGE
from foresight.stages.base import in_order
from foresight.stages.online import online_setup
from foresight.stages.planner import Planner
from foresight.stages.runner import execute
from tests.chat_server import chat_server

SLOTS, GAMES, STEPS = 16, 160, 12


def slots() -> dict[str, float]:
    """Replies take 0.2 s in the median, and one in a hundred takes over 2 s."""
    config, task = Choices("WordTaboo", preset="cpu").resolve()
    rng, calls, begun = Random(0), [], []

    def answer(request: dict, _headers: object) -> str:
        start = time.perf_counter()
        if sum(message["role"] == "assistant" for message in request["messages"]) == 0:
            begun.append(start)
        time.sleep(0.2 * rng.lognormvariate(0, 1))
        calls.append((start, time.perf_counter()))
        return "Tell me more."

    instances = task.games[0].instances(task.settings["WordTaboo"], "train", GAMES, rng)
    with chat_server(answer) as url:
        player = EndpointPlayer(Endpoint("stand-in", url), EndpointSettings(concurrency=SLOTS), 1.0, None)
        play(task, teaching_matches(task, instances, GAMES, "p", 0), {"p": player}, config.runtime.parallel_games)
    first, last = min(begun), max(begun)
    busy = sum(min(end, last) - start for start, end in calls if start < last)
    return {"busy until the last games begin": busy / (SLOTS * (last - first)), "requests": len(calls)}


def lag() -> dict[str, float]:
    """Returns mean seconds a step. Without a lag, a step's play is all but its optimizer steps."""
    with tempfile.TemporaryDirectory() as out:
        (step, update), (lagging, _) = (_time_steps(Path(out), behind) for behind in (0, 1))
    return {"play": step - update, "update": update, "step with a lag": lagging,
            "over the longer of the two": lagging / max(update, step - update)}  # fmt: skip


def _time_steps(out: Path, behind: int) -> tuple[float, float]:
    settings = {"online.lag": behind, "online.games": 128, "tiny.steps": 50, "data.dialogues": 256}
    choices = Choices("IPD", "tiny", "cpu").with_overrides(settings | {"chat.legal_only": True, "runtime.workers": 1})
    stage = Planner(find_source("tiny"), choices, out).train("fopo", online=True)
    execute(in_order(stage.needs), stage.config)
    with PLAN.opened(), STAGE.opened():
        loop, steps, updates = online_setup(stage.run, stage.start).loop(), [], []
        update = loop.trainer.step

        def timed(*arguments: object) -> dict[str, float]:
            start, metrics = time.perf_counter(), update(*arguments)
            updates[-1] += time.perf_counter() - start
            return metrics

        loop.trainer.step = timed
        for _ in range(STEPS):
            updates.append(0.0)
            start, _ = time.perf_counter(), loop.step()
            steps.append(time.perf_counter() - start)
        loop.end()
    return fmean(steps[2:]), fmean(updates[2:])  # the first steps start the worker


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["slots", "lag"])
    only = parser.parse_args().only
    print(json.dumps({part.__name__: part() for part in (slots, lag) if only in (None, part.__name__)}, indent=1))
