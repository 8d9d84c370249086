"""The policy trainer: one loop for every algorithm."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator

from foresight.errors import UserError
from foresight.files import atomic
from foresight.models.loading import precision_of
from foresight.models.scoring import Scorer
from foresight.progress import MetricsLog, log, progress_bar
from foresight.seeds import derive_seed
from foresight.settings import ForesightSettings, TrainSettings
from foresight.train.encode import Example
from foresight.train.imitation import add_imitation_gradient
from foresight.train.moves import Move
from foresight.train.norms import trained_weights
from foresight.train.update import add_policy_gradient

GAP_LIMITS = {"float32": 1e-3, "bfloat16": 0.1}  # on the mean difference of a token's log-prob
_GAP_SAMPLE = 16  # turns


@dataclass(frozen=True)
class Course:
    steps: Sequence[list[Move]]
    settings: TrainSettings
    foresight: ForesightSettings
    seed: int
    rehearsal: Sequence[Example] = ()  # what `sft_mix` draws from


class Trainer:
    def __init__(self, scorer: Scorer, course: Course) -> None:
        self.scorer, self.course = scorer, course
        self.weights = trained_weights(scorer.model)
        self.accelerator = Accelerator(cpu=scorer.model.device.type == "cpu", device_placement=False)
        optimizer = torch.optim.AdamW(
            self.weights.values(), course.settings.learning_rate, weight_decay=0.0, fused=True
        )
        self.optimizer = self.accelerator.prepare(optimizer)

    def run(self, folder: Path, work: Path, save_seconds: float) -> None:
        """Trains the model in place, resuming from `work`, and logs to `folder`."""
        steps, state = self.course.steps, work / "state.pt"
        gap = sampler_gap(self.scorer, steps[0])  # before restoring: these are still the sampler's weights
        done = self._restore(state) if state.exists() else 0
        metrics_log, saved_at = MetricsLog(folder, done), time.monotonic()
        with progress_bar("update", len(steps), "step", done) as bar:
            for step in range(done, len(steps)):
                metrics = self.step(step) | {"sampler_gap": gap}
                metrics_log.write(step + 1, metrics)
                if time.monotonic() - saved_at >= save_seconds:
                    self._save(state, step + 1)
                    saved_at = time.monotonic()
                bar.set_postfix(reward=metrics["reward"], kl=metrics["kl"], refresh=False)
                bar.update()

    def step(self, step: int) -> dict[str, float]:
        began, moves = time.perf_counter(), self.course.steps[step]
        if not any(move.advantage for move in moves):
            log.warning("Step %d: every advantage is 0, so the games teach nothing in this step.", step + 1)
        metrics = self.add_gradient(step)
        norm = float(self.accelerator.clip_grad_norm_(self.weights.values(), self.course.settings.max_grad_norm))
        if math.isfinite(norm):
            self.optimizer.step()
        else:
            log.warning("Step %d: the gradient is not finite, so the weights are left as they were.", step + 1)
        self.optimizer.zero_grad()
        speed = sum(len(move.span) for move in moves) / (time.perf_counter() - began)
        return _rewards(moves) | metrics | {"grad_norm": norm, "tokens_per_second": speed}

    def add_gradient(self, step: int) -> dict[str, float]:
        course, backward = self.course, self.accelerator.backward
        moves, seed = course.steps[step], derive_seed(course.seed, "step", step)
        settings = course.settings.model_copy(update={"entropy": self._entropy_weight(step)})
        metrics = add_policy_gradient(self.scorer, moves, settings, course.foresight, backward, seed)
        if settings.sft_mix:
            count = min(len(course.rehearsal), len({move.row.episode for move in moves}))
            examples = Random(seed).sample(course.rehearsal, count)
            untempered = Scorer(self.scorer.model, 1.0, self.scorer.budget)
            metrics |= add_imitation_gradient(untempered, examples, backward, settings.sft_mix)
        return metrics

    def _entropy_weight(self, step: int) -> float:
        first, last = self.course.settings.entropy, self.course.settings.final_entropy
        return first if last is None else first + (last - first) * step / max(1, len(self.course.steps) - 1)

    def _save(self, path: Path, step: int) -> None:
        with atomic(path) as scratch:
            torch.save({"step": step, "weights": self.weights, "optimizer": self.optimizer.state_dict()}, scratch)

    def _restore(self, path: Path) -> int:
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        self.scorer.model.load_state_dict(state["weights"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        return state["step"]


def sampler_gap(scorer: Scorer, moves: Sequence[Move]) -> float:
    """How far the trainer's log-probs are from the sampler's. Too far, and the ratios would be meaningless."""
    moves = moves[:_GAP_SAMPLE]
    ours = torch.cat(scorer.logprobs([move.span for move in moves]))
    gap = (ours - torch.cat([move.sampled for move in moves])).abs().mean().item()
    limit = max(GAP_LIMITS[name] for name in {precision_of(scorer.model), *(m.row.precision for m in moves)})
    if not gap <= limit:
        raise UserError(
            f"Before any update, the trainer's log-probs differ from the sampler's by {gap:.2g} a token; the "
            f"limit is {limit}. The trainset was not sampled from these weights at this temperature: make it again."
        )
    return gap


def _rewards(moves: Sequence[Move]) -> dict[str, float]:
    seats = {(move.row.episode, move.row.role): move.row.reward for move in moves}
    roles = sorted({role for _, role in seats})
    by_role = {f"reward_{role}": fmean(r for (_, its), r in seats.items() if its == role) for role in roles}
    return {"reward": fmean(seats.values()), **by_role}
