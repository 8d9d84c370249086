"""The check's timed part: python -m benchmarks.gpu_check.speed MODEL ADAPTER DEVICE prints its figures as JSON."""

import contextlib
import json
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import torch

from benchmarks.baselines import GenerateLoop, TrlUpdate, stock_model
from benchmarks.measure import runtime_for, seconds
from benchmarks.ours import Ours
from benchmarks.run import Contenders, compare
from benchmarks.workload import REPLY_TOKENS, FixedGames
from foresight.hardware.footprint import Shape
from foresight.models.loading import Policy
from foresight.models.source import find_source

RATIOS = ["rollout_vs_generate", "update_vs_trl", "iteration_vs_recipe", "fopo_vs_trl", "fopo_vs_ppo"]
ROUNDS = 3


def product_rate(like: torch.Tensor) -> float:
    """Returns the operations a second of a large matrix product, on this tensor's device and in its precision."""
    side = 8192 if like.is_cuda else 512
    matrix = like.new_empty(side, side).normal_()
    return 2 * side**3 / min(seconds(torch.mm, matrix, matrix) for _ in range(10))


def update_operations(ours: Ours, games: FixedGames, count: int) -> int:
    """Counts a PPO update's products with the frozen weights, forward and backward. Recomputing does not count."""
    shape, total = Shape.of(ours.scorer.model.get_base_model()), 0
    for step in ours.steps(ours.rollout(games, count)):
        spans = [sample.span for sample in step]
        read = sum(len(pack.ids) for pack in ours.scorer.packs(spans))
        total += 4 * (read * shape.in_matrices + sum(map(len, spans)) * shape.width * shape.vocabulary)
    return total


def measure(policy: Policy, device: str, folder: Path) -> dict[str, float]:
    """Returns the ratios to the baselines, the sampler's tokens a second and the update's share of the product rate."""
    runtime = runtime_for(Namespace(device=device))
    rollouts, updates = (64, 16) if device == "cuda" else (4, 2)
    ours, trl = Ours(policy, runtime), TrlUpdate(*stock_model(policy, runtime), runtime, folder)
    sides = Contenders(ours, trl, {"generate": GenerateLoop(*stock_model(policy, runtime))})
    compare(sides.jobs(FixedGames.of("WordTaboo", 1, policy), 2, 2), RATIOS, repeats=1)  # warm-up
    games = FixedGames.of("WordTaboo", ROUNDS, policy)
    found = compare(sides.jobs(games, rollouts, updates), RATIOS, repeats=1)
    per_game, rate = found["seconds_per_game"], product_rate(next(ours.scorer.model.parameters()))
    return found["ratios"] | {
        "sampled_tokens_a_second": 2 * ROUNDS * REPLY_TOKENS / per_game["rollout"],
        "product_tflops": rate / 1e12,
        "share_of_product_rate": update_operations(ours, games, updates) / (updates * per_game["ppo_update"]) / rate,
    }


if __name__ == "__main__":
    model, adapter, device = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        figures = measure(Policy(find_source(model), Path(adapter)), device, Path(scratch))
    print(json.dumps(figures))
