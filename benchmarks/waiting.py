"""Does anything wait that need not? python -m benchmarks.waiting

`slots` is the share of the time for which a server with a long tail of reply times is kept busy. `lag` times online
steps whose games a Ray worker on another core plays, with and without `online.lag`: those of `tiny` on IPD, where
most of the work is Python's, and those of SmolLM2 on Taboo, where most of it is the model's.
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
from foresight.stages.online import OnlineStage, online_setup
from foresight.stages.planner import Planner
from foresight.stages.runner import execute
from foresight.training.lineup import Lineup, PlayedStep
from tests.chat_server import chat_server

SLOTS, GAMES = 16, 160
_LAG_WORK = {  # the task and the settings for each model. SmolLM2's SFT is only there to give it an adapter
    "tiny": ("IPD", {"online.steps": 12, "online.games": 128, "tiny.steps": 50, "data.dialogues": 256,
                     "chat.legal_only": True}),
    "SmolLM2-135M-Instruct": ("WordTaboo", {"online.steps": 6, "online.games": 8, "data.dialogues": 6}),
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
    found = {}
    with tempfile.TemporaryDirectory() as out:
        stages = {(model, behind): _prepared(model, behind, Path(out)) for model in _LAG_WORK for behind in (0, 1)}
        for model in _LAG_WORK:
            (step, playing), (lagging, _) = (_time_steps(stages[model, behind]) for behind in (0, 1))
            found[model] = {"play": playing, "update": step - playing, "step with a lag": lagging}
            found[model]["over the longer of the two"] = lagging / max(playing, step - playing)
    return found


def _prepared(model: str, behind: int, out: Path) -> OnlineStage:
    task, settings = _LAG_WORK[model]
    settings = settings | {"online.lag": behind, "online.validate_every": 0, "runtime.workers": 1}
    stage = Planner(find_source(model), Choices(task, model, "cpu").with_overrides(settings), out).train("fopo", True)
    execute(in_order(stage.needs), stage.config)
    return stage


def _time_steps(stage: OnlineStage) -> tuple[float, float]:
    """The first steps start the worker, and the last has no games to play ahead, so those do not count."""
    with PLAN.opened(), STAGE.opened():
        loop, steps, plays = online_setup(stage.run, stage.start).loop(), [], []
        play_step = loop.source._play

        def timed(lineup: Lineup) -> PlayedStep:
            start, played = time.perf_counter(), play_step(lineup)
            plays.append(time.perf_counter() - start)
            return played

        loop.source._play = timed
        while not loop.finished:
            start, _ = time.perf_counter(), loop.step()
            steps.append(time.perf_counter() - start)
        loop.end()
    return fmean(steps[2:-1]), fmean(plays[2:-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["slots", "lag"])
    only = parser.parse_args().only
    print(json.dumps({part.__name__: part() for part in (slots, lag) if only in (None, part.__name__)}, indent=1))
