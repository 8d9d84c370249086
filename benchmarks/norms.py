"""Do estimated norms give FoPO's own gradient? python -m benchmarks.norms SmolLM2-135M-Instruct RSA

The SFT policy plays some steps' games, and nothing is updated. For each step this prints the cosine between the
foresight term's gradient with exact norms and with each estimate.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from foresight.algorithms.fopo import ReplyTerm
from foresight.algorithms.sample import Sample, dialogues_of
from foresight.models.source import find_source
from foresight.planning.planner import Planner
from foresight.resolve.choices import Choices
from foresight.stages.online import online_setup
from foresight.training.update.trainer import Trainer
from foresight.workflow.runner import execute
from foresight.workflow.stage import in_order


def term_gradient(trainer: Trainer, batch: list[Sample], norms: str) -> Tensor:
    """Returns the gradient that F adds, up to its scale, as one vector."""
    policy = trainer.policy
    policy.settings = policy.settings.model_copy(update={"norms": norms})
    policy.begin_step(0)
    terms = ReplyTerm(trainer.config, policy).terms(dialogues_of(batch))
    largest = max(map(abs, terms.values()))
    found = policy.gradient({turn: turn.weight * term / largest / len(turn.span) for turn, term in terms.items()})
    return torch.cat([part.flatten() for part in found.values()]).double()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("task")
    parser.add_argument("--norms", nargs="+", default=["own-tokens", "logits"])
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--start", type=Path, help="a checkpoint, instead of the SFT policy")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--config", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    source = find_source(args.model)
    planner = Planner(source, Choices(args.task, source.name, None, args.config, args.set), args.out)
    stage = planner.train("fopo", online=True, start=args.start)
    execute(in_order(stage.needs), stage.config)
    loop, cosines = online_setup(stage.run, stage.start).loop(), {norms: [] for norms in args.norms}
    for step in range(1, args.steps + 1):
        batch = loop.source.rollout(step).samples
        exact = term_gradient(loop.trainer, batch, "exact")
        for norms, found in cosines.items():
            found.append(float(torch.cosine_similarity(exact, term_gradient(loop.trainer, batch, norms), dim=0)))
    print(json.dumps({norms: {"mean": fmean(found), "steps": found} for norms, found in cosines.items()}))


if __name__ == "__main__":
    main()
