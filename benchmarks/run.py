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
from dataclasses import dataclass
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that this file runs as a script, from any folder
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")

from tabulate import tabulate

from benchmarks.baselines import GenerateLoop, TrlUpdate, VllmLoop, stock_model
from benchmarks.llama_cpp import LlamaCpp
from benchmarks.measure import add_model_arguments, hardware, preset_for, runtime_for, seconds
from benchmarks.ours import Ours
from benchmarks.workload import FixedGames, make_policy
from foresight.config.settings import ForesightSettings
from foresight.hardware.machine import Machine
from foresight.resolve.choices import Choices
from foresight.rollout.lineup import LEARNER
from foresight.rollout.play import play
from foresight.rollout.players.base import Player
from foresight.rollout.players.model import ModelPlayer

_RECIPE = ["generate", "per_turn_reference", "trl_update"]
# Each ratio is the baseline's seconds per game over ours. In a first iteration the policy that plays is the reference,
# so we take the reference's log-probs from play.
RATIOS = {
    "rollout_vs_generate": (["generate"], ["rollout"]),
    "rollout_vs_vllm": (["vllm"], ["rollout"]),
    "rollout_vs_llama_cpp": (["llama_cpp"], ["rollout"]),
    "rollout_vs_llama_cpp_rates": (["llama_cpp_rates"], ["rollout"]),
    "update_vs_trl": (["trl_update"], ["ppo_update"]),
    "iteration_vs_recipe": (_RECIPE, ["rollout", "sampler_check", "ppo_update"]),
    "later_iteration_vs_recipe": (_RECIPE, ["rollout", "sampler_check", "reference", "ppo_update"]),
    "fopo_vs_trl": (["trl_update"], ["fopo_update"]),
    "fopo_vs_ppo": (["ppo_update"], ["fopo_update"]),
    "fopo_exact_vs_trl": (["trl_update"], ["fopo_exact_update"]),
    "fopo_probes_vs_trl": (["trl_update"], ["fopo_probes_update"]),
}
TIMED_ONCE = ("fopo_exact_update", "fopo_probes_update")  # to save time
Job = Callable[[int], float]  # returns the seconds per game, given the repeat's number


@dataclass(frozen=True)
class Contenders:
    """Both sides of every ratio. `loops` has the other engines that play, by name."""

    ours: Ours
    trl: TrlUpdate
    loops: dict[str, Player]
    llama_cpp: LlamaCpp | None = None

    def jobs(self, games: FixedGames, rollouts: int, updates: int) -> dict[str, Job]:
        """In this order, ours and theirs alternate. Each repeat has new games, so no cache carries over."""
        ours, trl, episodes = self.ours, self.trl, self.ours.rollout(games, rollouts)
        trained = episodes[:updates]
        samples = [sample for step in ours.steps(trained) for sample in step]
        usual_norms = Choices(games.name, preset=preset_for(ours.runtime.device)).resolve("fopo")[0].foresight.norms

        def timed(count: int, work: Callable[[int], object]) -> Job:
            return lambda seed: seconds(work, seed) / count

        def loop(name: str) -> Job:
            return timed(rollouts, lambda seed: play(games, games.matches(rollouts, seed), {LEARNER: self.loops[name]}))

        def update(count: int, **foresight: str) -> Job:
            return timed(count, lambda _: ours.update(trained[:count], ForesightSettings.model_validate(foresight)))

        def implied(_: int) -> float:
            assert self.llama_cpp
            return self.llama_cpp.implied_seconds([s.span for step in ours.steps(episodes) for s in step], rollouts)

        return {
            "generate": loop("generate"),
            "rollout": timed(rollouts, lambda seed: ours.rollout(games, rollouts, seed)),
            "vllm": loop("vllm"),
            "llama_cpp": loop("llama_cpp"),
            "llama_cpp_rates": implied,
            "sampler_check": timed(rollouts, lambda _: ours.check_sampler(episodes)),
            "reference": timed(updates, lambda _: ours.reference_pass(trained)),
            "per_turn_reference": timed(updates, lambda _: trl.reference_pass(samples)),
            "ppo_update": update(updates),
            "trl_update": timed(updates, lambda _: trl.update(samples)),
            "fopo_update": update(updates, term="reply", norms=usual_norms),
            "fopo_exact_update": update(max(2, updates // 4), term="reply", norms="exact"),
            "fopo_probes_update": update(max(2, updates // 4), term="reply", norms="probes"),
        }


def compare(jobs: dict[str, Job], ratios: list[str], repeats: int) -> dict[str, dict[str, float]]:
    needed = {name for ratio in ratios for side in RATIOS[ratio] for name in side}
    times: dict[str, list[float]] = defaultdict(list)
    for repeat in range(repeats):
        for name, job in jobs.items():
            if name in needed and not (repeat and name in TIMED_ONCE):
                times[name].append(job(repeat))
                print(f"{repeat + 1}/{repeats} {name}: {times[name][-1]:.3f} s a game", file=sys.stderr)
    per_game = {name: median(values) for name, values in times.items()}
    totals = {ratio: [sum(per_game[name] for name in side) for side in RATIOS[ratio]] for ratio in ratios}
    return {"ratios": {ratio: theirs / ours for ratio, (theirs, ours) in totals.items()}, "seconds_per_game": per_game}


def usual_ratios(args: argparse.Namespace) -> list[str]:
    """Returns all but those whose peer is not there."""
    peers = {"vllm": importlib.util.find_spec("vllm"), "llama_cpp": args.llama_cpp}
    return [ratio for ratio in RATIOS if all(there or peer not in ratio for peer, there in peers.items())]


def benchmark(args: argparse.Namespace, folder: Path, servers: contextlib.ExitStack) -> dict[str, object]:
    runtime, ratios = runtime_for(args), args.only or usual_ratios(args)
    policy = make_policy(args.model, runtime, folder, args.layers)
    ours, trl = Ours(policy, runtime), TrlUpdate(*stock_model(policy, runtime), runtime, folder)
    loops: dict[str, Player] = {"generate": GenerateLoop(*stock_model(policy, runtime))}
    if "rollout_vs_vllm" in ratios:
        loops["vllm"] = VllmLoop(policy, runtime)
    if llama_cpp := args.llama_cpp and LlamaCpp(args.llama_cpp, policy, runtime, folder):
        loops["llama_cpp"] = ModelPlayer(LEARNER, ours.chat, servers.enter_context(llama_cpp.server()), "llama.cpp")

    def jobs(game: str, rounds: int, rollouts: int, updates: int) -> dict[str, Job]:
        return Contenders(ours, trl, loops, llama_cpp).jobs(FixedGames.of(game, rounds, policy), rollouts, updates)

    compare(jobs("WordTaboo", 1, 2, 2), [ratio for ratio in ratios if "fopo" not in ratio], repeats=1)  # warm-up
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
    parser.add_argument("--llama-cpp", type=Path, metavar="DIR", help="a built checkout of llama.cpp, to time that too")
    args = parser.parse_args()
    if not args.llama_cpp and any("llama_cpp" in ratio for ratio in args.only or ()):
        parser.error("a ratio with llama.cpp needs --llama-cpp")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(sys.stderr),
        contextlib.ExitStack() as ends,
    ):
        results = benchmark(args, Path(folder), ends)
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
