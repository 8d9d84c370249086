"""Time and peak memory as games and turns grow, and the share of the machine's matrix-product rate that is used."""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this file runs as a script, from any folder
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch

from benchmarks.measure import add_model_arguments, hardware, runtime_for, seconds
from benchmarks.ours import Ours
from benchmarks.workload import FixedGames, make_policy
from foresight.config.settings import ForesightSettings, RuntimeSettings
from foresight.models.loading import Policy
from foresight.models.lora import linear
from foresight.models.sampling import Request
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import play


def peak_gb(runtime: RuntimeSettings) -> float:
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (torch.cuda.max_memory_allocated() if runtime.device == "cuda" else host) / 1e9


def cost(policy: Policy, runtime: RuntimeSettings, games: int, rounds: int) -> dict[str, float]:
    """Plays, then updates. Runs in a process of its own, because a peak of memory cannot be reset."""
    ours, task, episodes = Ours(policy, runtime), FixedGames.of("WordTaboo", rounds, policy), []
    players, matches = {LEARNER: ours.player()}, task.matches(games)
    found = {"rollout_seconds": seconds(lambda: episodes.extend(play(task, matches, players, runtime.parallel_games)))}
    found["rollout_peak_gb"] = peak_gb(runtime)
    players.clear()
    found["update_seconds"] = seconds(ours.update, episodes, ForesightSettings())
    return found | {"peak_gb": peak_gb(runtime)}


def utilisation(policy: Policy, runtime: RuntimeSettings) -> dict[str, float]:
    """Counts the weights' products only: attention and everything else is overhead."""
    ours, task = Ours(policy, runtime), FixedGames.of("WordTaboo", 5, policy)
    model = ours.scorer.model
    square = torch.randn(3072, 3072, dtype=model.dtype, device=model.device)
    kernels = (torch.mm, linear)  # whichever is faster here
    peak = 2 * len(square) ** 3 / min(seconds(kernel, square, square) for kernel in kernels for _ in range(8))

    head = model.get_output_embeddings().weight.numel()
    adapter = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    body = sum(w.numel() for name, w in model.named_parameters() if ".layers." in name and w.ndim == 2) - adapter

    sampler = ours.player().sampler
    prompts = torch.randint(100, 1000, (2, 16, 128)).tolist()
    took = [seconds(sampler.sample, [Request(str(p), p, 1, 0) for p in batch]) for batch in prompts][-1]
    prefill = 2 * 16 * (128 * body + head) / took

    episodes = ours.rollout(task, 8)
    spans = [sample.span for step in ours.steps(episodes) for sample in step]
    read = sum(len(pack.ids) for pack in ours.scorer.packs(spans))
    del sampler
    took = seconds(ours.update, episodes, ForesightSettings())
    update = (read * (4 * body + 6 * adapter) + sum(map(len, spans)) * 4 * head) / took
    shares = {"prefill_share": prefill / peak, "update_share": update / peak}
    return {"matrix_product_gflops": peak / 1e9, **shares, "peak_gb": peak_gb(runtime)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    args = parser.parse_args()
    runtime = runtime_for(args)
    small = runtime.model_copy(update={"parallel_games": 8, "pack_tokens": 512})  # so that the least work fills them
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        policy = fresh.submit(make_policy, args.model, runtime, Path(folder), args.layers).result()
        print(json.dumps({"hardware": hardware(args.device), **fresh.submit(utilisation, policy, runtime).result()}))
        for games, rounds in [(8, 1), (80, 1), (4, 5), (4, 10)]:
            found = fresh.submit(cost, policy, small, games, rounds).result()
            print(json.dumps({"games": games, "turns": rounds, **found}), flush=True)


if __name__ == "__main__":
    main()
