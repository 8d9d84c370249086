"""Does a foresight term point where the reward rises? python -m benchmarks.alignment foresight-rsa --arm fopo

At a study's SFT policy, this plays many steps' games and updates nothing. Each step gives PPO's gradient and the
term's. The mean of PPO's over the other steps is a low-noise estimate of the true gradient, and independent of both.
"""

import argparse
import json
from pathlib import Path
from statistics import correlation, fmean

import torch
from torch import Tensor

from foresight.algorithms.sample import Sample
from foresight.resolve.choices import Choices
from foresight.stages.online import OnlineStage, online_setup
from foresight.study.cells import Cell
from foresight.study.plan import find_studies
from foresight.training.update.trainer import Trainer
from foresight.workflow.runner import execute
from foresight.workflow.stage import in_order


def gradient(trainer: Trainer, batch: list[Sample], seed: int) -> Tensor:
    """Returns the direction in which this batch would move the weights, as one vector."""
    trainer.add_gradient(batch, seed)
    weights = [weight for weight in trainer.scorer.model.parameters() if weight.grad is not None]
    direction = -torch.cat([weight.grad.flatten() for weight in weights])
    trainer.scorer.model.zero_grad()
    return direction


def shared_product(first: Tensor, second: Tensor) -> float:
    """Returns the inner product of two gradients' expectations. Only different steps are paired, so noise drops out."""
    products, steps = first.double() @ second.double().T, len(first)
    return float(products.sum() - products.trace()) / (steps * (steps - 1))


def figures(plain: Tensor, term: Tensor) -> dict[str, float]:
    """Compares the gradients, of which each tensor has a line for each step."""
    signal = shared_product(plain, plain)

    def cosine_of_a_step(found: Tensor) -> float:
        return shared_product(found, plain) / (signal * float(found.square().sum(1).mean())) ** 0.5

    return {
        "cosine of a step: PPO": cosine_of_a_step(plain),
        "cosine of a step: the term": cosine_of_a_step(term),
        "cosine of a step: both": cosine_of_a_step(plain + term),
        "the term's push along the true gradient, as a share of PPO's": shared_product(term, plain) / signal,
    }


def measure(stage: OnlineStage, steps: int) -> dict[str, float]:
    """Returns the figures at the checkpoint that the stage starts from."""
    execute(in_order(stage.needs), stage.config)
    loop = online_setup(stage.run, stage.start).loop()
    trainer, term, plain, whole, credits = loop.trainer, loop.trainer.foresight, [], [], []
    for step in range(1, steps + 1):
        batch = loop.source.rollout(step).samples
        trainer.foresight = None
        plain.append(gradient(trainer, batch, step))
        trainer.foresight = term
        whole.append(gradient(trainer, batch, step))
        credits += [(sample.advantage, sample.foresight) for sample in batch if sample.foresight]
    return figures(torch.stack(plain), torch.stack(whole) - torch.stack(plain)) | {
        "correlation of F with the advantage": correlation(*zip(*credits, strict=True)),
        "share of bad turns with F above 0": fmean(term > 0 for advantage, term in credits if advantage < 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("--arm", action="append", required=True)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    for path, plan in find_studies(args.study).items():
        choices = Choices(plan.task, plan.model, plan.preset, None, args.set, recipes=plan.recipes).with_defaults(
            plan.settings, str(path)
        )
        for arm in args.arm:
            stage, _ = Cell(plan, choices, args.out / "studies" / path.stem, arm, args.seed, args.seed).stages()
            print(json.dumps({"study": path.stem, "arm": arm, **measure(stage, args.steps)}, indent=1))


if __name__ == "__main__":
    main()
