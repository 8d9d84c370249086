"""Does anything wait that need not? python -m benchmarks.waiting

`slots` is the share of the time for which a server with a long tail of reply times is kept busy. `lag` times online
steps whose games a Ray worker on another core plays, during the update and before it: those of `tiny` on IPD, where
much of the work is Python's, and those of SmolLM2 on Taboo, where nearly all is the model's.
"""

import argparse
import gc
import json
import math
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

os.environ["OMP_NUM_THREADS"] = "1"  # the trainer has one core, and the worker another

from foresight.config.settings import EndpointSettings
from foresight.models.source import find_source
from foresight.planning.planner import Planner
from foresight.resolve.choices import Choices
from foresight.rollout.lineup import teaching_matches
from foresight.rollout.play import play
from foresight.rollout.players.endpoint import Endpoint, EndpointPlayer
from foresight.runtime.cleanup import PLAN, STAGE
from foresight.runtime.library_call import COLLECT_AFTER
from foresight.stages.online import OnlineStage, online_setup
from foresight.training.rl.loop import RlLoop
from foresight.training.rl.selfplay import PlayedStep, StepPlan
from foresight.workflow.runner import execute
from foresight.workflow.stage import in_order
from tests.chat_server import chat_server

SLOTS, GAMES = 16, 160
_LAG_WORK = {  # the task and the settings for each model. SmolLM2's SFT is only there to give it an adapter
    "tiny": ("IPD", {"online.steps": 32, "online.games": 128, "tiny.steps": 50, "data.dialogues": 256,
                     "chat.legal_only": True}),
    "SmolLM2-135M-Instruct": ("WordTaboo", {"online.steps": 12, "online.games": 8, "data.dialogues": 6}),
}  # fmt: skip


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


def lag() -> dict[str, dict[str, float]]:
    """Returns mean seconds a step. The update is all of a step but its play, so it has the reference's pass too."""
    with tempfile.TemporaryDirectory() as out:
        stages = {model: _prepared(model, Path(out)) for model in _LAG_WORK}
        return {model: _summary(_time_steps(stage)) for model, stage in stages.items()}


def _prepared(model: str, out: Path) -> OnlineStage:
    task, settings = _LAG_WORK[model]
    settings = settings | {"online.lag": 1, "online.validate_every": 0, "runtime.workers": 1}
    stage = Planner(find_source(model), Choices(task, model, "cpu").with_overrides(settings), out).train("fopo", True)
    execute(in_order(stage.needs), stage.config)
    return stage


class _Times(NamedTuple):
    """These are the seconds of one step's update and of the next step's play, each alone and then both at once."""

    play: float
    update: float
    both: float


def _time_steps(stage: OnlineStage) -> list[_Times]:
    """Two copies of a run take steps in turn, so that both meet the same games and the same load on the machine."""
    with PLAN.opened(), STAGE.opened():
        alone, lagging = (online_setup(stage.run, stage.start).loop() for _ in range(2))
        alone.source.games.overlaps = False  # so it plays a step's games when their turn comes
        if not lagging.source.games.overlaps:
            raise RuntimeError("The trainer and the worker need a core each.")
        gc.set_threshold(COLLECT_AFTER)  # as in any run
        return _step_in_turn(alone, lagging)


def _step_in_turn(alone: RlLoop, lagging: RlLoop) -> list[_Times]:
    plays, updates, overlapped, play_step = [], [], [], alone.source.games.play

    def timed(plan: StepPlan) -> PlayedStep:
        start, played = time.perf_counter(), play_step(plan)
        plays.append(time.perf_counter() - start)
        return played

    alone.source.games.play = timed
    while not alone.finished:
        start, expected = time.perf_counter(), alone.step()
        updates.append(time.perf_counter() - start - plays[-1])
        start, found = time.perf_counter(), lagging.step()
        lagging.end()  # which waits for the next step's games
        overlapped.append(time.perf_counter() - start)
        if any(found[name] != expected[name] for name in ("generated_tokens", "grad_norm")):
            raise RuntimeError(f"The two copies did different work: {expected} and {found}")
    # The first step starts the worker, and the last has no games to play ahead.
    return list(map(_Times, plays[2:], updates[1:], overlapped[1:]))


def _summary(steps: Sequence[_Times]) -> dict[str, float]:
    play, update, both = map(fmean, zip(*steps, strict=True))
    longer = [max(step.play, step.update) for step in steps]
    ratios = [step.both / seconds for step, seconds in zip(steps, longer, strict=True)]
    return {
        "steps": len(steps),
        "play": play,
        "update": update,
        "the longer of the two in each step": fmean(longer),
        "a step with the lag": both,
        "over the longer": both / fmean(longer),
        "its standard error": stdev(ratios) / math.sqrt(len(steps)),
        "over the longer of the two means": both / max(play, update),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["slots", "lag"])
    only = parser.parse_args().only
    print(json.dumps({part.__name__: part() for part in (slots, lag) if only in (None, part.__name__)}, indent=1))
