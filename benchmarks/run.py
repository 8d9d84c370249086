"""Times the same work in Foresight and in the usual tools, in turn, and prints how many times faster we are."""

import argparse
import contextlib
import importlib.util
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this file runs as a script, from any folder
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")

from tabulate import tabulate

from benchmarks.baselines import GenerateLoop, TrlUpdate, VllmLoop, stock_model
from benchmarks.measure import add_model_arguments, hardware, preset_for, runtime_for, seconds
from benchmarks.ours import Ours
from benchmarks.workload import FixedGames, make_policy
from foresight.config.settings import ForesightSettings
from foresight.hardware.machine import Machine
from foresight.resolve.choices import Choices
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import play
from foresight.rollout.players.base import Player

# Each ratio is the baseline's seconds per game over ours.
RATIOS = {
    "rollout_vs_generate": (["generate"], ["rollout"]),
    "rollout_vs_vllm": (["vllm"], ["rollout"]),
    "update_vs_trl": (["trl_update"], ["ppo_update"]),
    "iteration_vs_recipe": (["generate", "per_turn_reference", "trl_update"], ["rollout", "reference", "ppo_update"]),
    "fopo_vs_trl": (["trl_update"], ["fopo_update"]),
    "fopo_vs_ppo": (["ppo_update"], ["fopo_update"]),
    "fopo_exact_vs_trl": (["trl_update"], ["fopo_exact_update"]),
    "fopo_probes_vs_trl": (["trl_update"], ["fopo_probes_update"]),
}
TIMED_ONCE = ("fopo_exact_update", "fopo_probes_update")  # to save time
Job = tuple[int, Callable[[int], object]]  # how many games, and the work, given the repeat's number


def make_jobs(
    games: FixedGames, ours: Ours, trl: TrlUpdate, loops: dict[str, Player], rollouts: int, updates: int
) -> dict[str, Job]:
    """In this order, ours and theirs alternate. Each repeat has new games, so no cache carries over."""
    episodes = ours.rollout(games, updates)
    samples = [sample for step in ours.steps(episodes) for sample in step]
    usual_norms = Choices(games.name, preset=preset_for(ours.runtime.device)).resolve("fopo")[0].foresight.norms

    def loop(name: str) -> Job:
        return rollouts, lambda seed: play(games, games.matches(rollouts, seed), {LEARNER: loops[name]})

    def update(count: int, **foresight: str) -> Job:
        return count, lambda _: ours.update(episodes[:count], ForesightSettings.model_validate(foresight))

    return {
        "generate": loop("generate"),
        "rollout": (rollouts, lambda seed: ours.rollout(games, rollouts, seed)),
        "vllm": loop("vllm"),
        "reference": (updates, lambda _: ours.reference_pass(episodes)),
        "per_turn_reference": (updates, lambda _: trl.reference_pass(samples)),
        "ppo_update": update(updates),
        "trl_update": (updates, lambda _: trl.update(samples)),
        "fopo_update": update(updates, term="reply", norms=usual_norms),
        "fopo_exact_update": update(max(2, updates // 4), term="reply", norms="exact"),
        "fopo_probes_update": update(max(2, updates // 4), term="reply", norms="probes"),
    }


def compare(jobs: dict[str, Job], ratios: list[str], repeats: int) -> dict[str, dict[str, float]]:
    needed = {name for ratio in ratios for side in RATIOS[ratio] for name in side}
    times: dict[str, list[float]] = defaultdict(list)
    for repeat in range(repeats):
        for name, (count, work) in jobs.items():
            if name in needed and not (repeat and name in TIMED_ONCE):
                times[name].append(seconds(work, repeat) / count)
                print(f"{repeat + 1}/{repeats} {name}: {times[name][-1]:.3f} s a game", file=sys.stderr)
    per_game = {name: median(values) for name, values in times.items()}
    totals = {ratio: [sum(per_game[name] for name in side) for side in RATIOS[ratio]] for ratio in ratios}
    return {"ratios": {ratio: theirs / ours for ratio, (theirs, ours) in totals.items()}, "seconds_per_game": per_game}


def benchmark(args: argparse.Namespace, folder: Path) -> dict[str, object]:
    runtime = runtime_for(args)
    policy = make_policy(args.model, runtime, folder, args.layers)
    ratios = [r for r in args.only or RATIOS if r != "rollout_vs_vllm" or args.only or importlib.util.find_spec("vllm")]
    ours, trl = Ours(policy, runtime), TrlUpdate(*stock_model(policy, runtime), runtime, folder)
    loops: dict[str, Player] = {"generate": GenerateLoop(*stock_model(policy, runtime))}
    if "rollout_vs_vllm" in ratios:
        loops["vllm"] = VllmLoop(policy, runtime)

    def jobs(game: str, rounds: int, rollouts: int, updates: int) -> dict[str, Job]:
        return make_jobs(FixedGames.of(game, rounds, policy), ours, trl, loops, rollouts, updates)

    compare(jobs("WordTaboo", 1, 2, 2), ratios[:3], repeats=1)  # warm-up
    if args.quick:
        return compare(jobs("WordTaboo", 5, 8, 2), ratios, repeats=1)
    taboo = compare(jobs("WordTaboo", 5, 32, 8), ratios, args.repeats)
    return {**taboo, "rsa": compare(jobs("RSA", 2, 16, 4), ratios, repeats=1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--quick", action="store_true", help="a quarter of the Taboo games, once; for tuning")
    parser.add_argument("--repeats", type=int, default=3, help="of the Taboo work; default: 3")
    parser.add_argument("--only", nargs="+", choices=RATIOS, metavar="RATIO", help=", ".join(RATIOS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        results = benchmark(args, Path(folder))
    precision = Machine.here(runtime_for(args)).precision
    if args.json:
        print(json.dumps({**results, "precision": precision, "hardware": hardware(args.device)}))
        return
    rsa = results.get("rsa", {"ratios": {}})["ratios"]
    lines = [(name, ratio, rsa.get(name)) for name, ratio in results["ratios"].items()]
    print(tabulate(lines, ["times faster", "WordTaboo", "RSA"], floatfmt=".2f"))
    print(f"\nIn {precision} on {hardware(args.device)}")


if __name__ == "__main__":
    main()
