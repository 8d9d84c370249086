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
from foresight.models.loading import Policy
from foresight.models.sampling import Request
from foresight.settings import ForesightSettings, RuntimeSettings


def cost(policy: Policy, runtime: RuntimeSettings, work: str, games: int, rounds: int) -> dict[str, float]:
    """Runs in a process of its own, because a peak of memory cannot be reset."""
    ours, task = Ours(policy, runtime), FixedGames.of("WordTaboo", rounds, policy)
    if work == "rollout":
        took = seconds(ours.rollout, task, games)
    else:
        took = seconds(ours.update, ours.rollout(task, games), ForesightSettings())
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": took, "peak_gb": (torch.cuda.max_memory_allocated() if runtime.device == "cuda" else host) / 1e9}


def utilisation(policy: Policy, runtime: RuntimeSettings) -> dict[str, float]:
    """Counts the weights' products only: attention and everything else is overhead."""
    ours, task = Ours(policy, runtime), FixedGames.of("WordTaboo", 5, policy)
    model = ours.scorer.model
    square = torch.randn(3072, 3072, dtype=model.dtype, device=model.device)
    peak = 2 * len(square) ** 3 / min(seconds(torch.mm, square, square) for _ in range(8))

    head = model.get_output_embeddings().weight.numel()
    adapter = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    body = sum(w.numel() for name, w in model.named_parameters() if ".layers." in name and w.ndim == 2) - adapter

    sampler = ours.player().sampler
    prompts = torch.randint(100, 1000, (2, 16, 128)).tolist()
    took = [seconds(sampler.sample, [Request(str(p), p, 1, 0) for p in batch]) for batch in prompts][-1]
    prefill = 2 * 16 * (128 * body + head) / took

    episodes = ours.rollout(task, 8)
    spans = [move.span for step in ours.steps(episodes) for move in step]
    read = sum(len(pack.ids) for pack in ours.scorer.packs(spans))
    took = [seconds(ours.update, episodes, ForesightSettings()) for _ in range(2)][-1]
    update = (read * (4 * body + 6 * adapter) + sum(map(len, spans)) * 4 * head) / took
    return {"matrix_product_gflops": peak / 1e9, "prefill_share": prefill / peak, "update_share": update / peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    args = parser.parse_args()
    runtime = runtime_for(args)
    # (games, turns). The smallest of each fills one batch of games or one pack of tokens.
    batch = runtime.parallel_games
    sizes = {
        "rollout": [(batch, 1), (10 * batch, 1), (32, 5), (32, 10)],
        "update": [(32, 1), (320, 1), (8, 5), (8, 10)],
    }
    with tempfile.TemporaryDirectory() as folder:
        policy = make_policy(args.model, runtime, Path(folder), args.layers)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
            print(
                json.dumps({"hardware": hardware(args.device), **fresh.submit(utilisation, policy, runtime).result()})
            )
            for work, its_sizes in sizes.items():
                for games, rounds in its_sizes:
                    found = fresh.submit(cost, policy, runtime, work, games, rounds).result()
                    print(json.dumps({"work": work, "games": games, "turns": rounds, **found}), flush=True)


if __name__ == "__main__":
    main()
