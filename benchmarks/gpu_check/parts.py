"""The parts of the check. Each is a command of its own from one random adapter, so that none needs another."""

import gc
import importlib.util
import json
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Self

import torch

from benchmarks.gpu_check.watching import Ended, watch
from benchmarks.measure import hardware
from benchmarks.workload import RANDOM_8B, RANDOM_SMALL, make_policy
from foresight.errors import UserError
from foresight.hardware import footprint
from foresight.hardware.devices import has_gpu
from foresight.hardware.machine import GB, Machine
from foresight.io import read_records
from foresight.io.files import Record
from foresight.models.checks import skeleton
from foresight.models.loading import Policy
from foresight.planning.resources import load_of
from foresight.records.manifest import METRICS
from foresight.resolve.choices import Choices

TASK = "WordTaboo"
# Random weights play gibberish. A tie's penalty and a share of scripted games give it advantages all the same.
_SETTINGS = {
    "taboo.tie_penalty": 0.5, "play.scripted_share": 0.5, "taboo.max_turns": 3, "taboo.frequent_words": "null",
    "data.teacher": "scripted", "data.train": 256, "data.dialogues": 96, "chat.reply_tokens": 32, "chat.context": 1024,
    "play.games": 64, "online.games": 32, "online.steps": 3, "online.validate_every": 0, "online.keep": "last",
    "eval.games": 16, "eval.cross_games": 0, "runtime.engine": "transformers",
}  # fmt: skip
_REHEARSAL = {
    "runtime.device": "cpu", "data.dialogues": 8, "chat.reply_tokens": 8, "play.games": 8, "online.games": 8,
    "eval.games": 2, "runtime.gradient_checkpointing": "false",
}  # fmt: skip


class PartFailed(Exception):
    """A part did not do what it should."""


@dataclass(frozen=True)
class Check:
    """This holds what the parts share: the model, the settings, the folders and the time limit."""

    policy: Policy
    assignments: Sequence[str]
    gpus: Sequence[str]  # their ids, or none in a rehearsal
    scratch: Path
    logs: Path
    deadline: float

    @classmethod
    def prepare(cls, rehearse: bool, assignments: Sequence[str], scratch: Path, logs: Path, deadline: float) -> Self:
        """Writes the random model and its adapter."""
        if not rehearse and not has_gpu():
            raise UserError("This machine has no GPU. To try the check itself, add --rehearse.")
        settings = _SETTINGS | (_REHEARSAL if rehearse else {})
        assignments = [*(f"{key}={value}" for key, value in settings.items()), *assignments]
        runtime = Choices(TASK, preset="gpu", assignments=assignments).resolve()[0].runtime
        policy = make_policy(RANDOM_SMALL if rehearse else RANDOM_8B, runtime, scratch)
        gc.collect()  # or this process could keep the weights on the card
        torch.cuda.empty_cache()
        cards = map(torch.cuda.get_device_properties, range(0 if rehearse else torch.cuda.device_count()))
        return cls(policy, assignments, [f"GPU-{card.uuid}" for card in cards], scratch, logs, deadline)

    @property
    def hardware(self) -> str:
        """Names the devices and the libraries."""
        return f"{len(self.gpus)} x {hardware('cuda')}" if self.gpus else f"A rehearsal on {hardware('cpu')}"

    def run(self, part: str) -> Record:
        """Runs one part, and returns its result with its figures or with the cause of its failure."""
        if part in ("vllm", "deepspeed") and not importlib.util.find_spec(part):
            return {"part": part, "result": "skipped", "cause": "it is not installed"}
        (self.logs / f"{part}.log").unlink(missing_ok=True)
        began = time.monotonic()
        try:
            found = {"result": "passed", **getattr(self, part)()}
        except TimeoutError:
            found = {"result": "out of time", "cause": f"run it with --only {part}, or raise --minutes"}
        except PartFailed as failure:
            found = {"result": "failed", "cause": str(failure)}
        except Exception:  # noqa: BLE001 (it is reported, and the other parts are still worth their time)
            found = {"result": "failed", "cause": traceback.format_exc(-2)}
        return {"part": part, **found, "seconds": round(time.monotonic() - began)}

    def sft(self) -> Record:
        """Fine-tunes a new adapter."""
        return self._trained(self._stage("sft", "sft"), footprint.TRAINING)

    def episodes(self) -> Record:
        """Plays games with our own sampler."""
        return self._memory(self._stage("episodes", "episodes", self._start), footprint.PLAY)

    def ppo(self) -> Record:
        """Plays games, and updates by PPO."""
        return self._trained(self._stage("ppo", "train", self._start, "--algo=ppo"), footprint.PLAY, footprint.TRAINING)

    def fopo(self) -> Record:
        """Plays games, and updates by FoPO."""
        return self._trained(self._stage("fopo", "train", self._start), footprint.PLAY, footprint.TRAINING)

    def online(self) -> Record:
        """Takes online FoPO steps, is stopped after the first, and resumes."""
        folder = self.scratch / "online" / self.policy.base.name / TASK.lower() / "fopo-online"
        # A rehearsal's steps are so short that three could pass between two looks.
        flags = ["train", self._start, "--online", *([] if self.gpus else ["--set=online.steps=12"])]
        log = folder / METRICS
        self._stage("online", *flags, stop_when=lambda: log.exists() and log.stat().st_size > 0)
        before = _steps(folder)
        ended = self._stage("online", *flags)
        if (after := _steps(folder))[: len(before)] != before or len(after) <= len(before):
            raise PartFailed("The resumed run did not go on from the steps that it had taken.")
        return self._trained(ended, footprint.ONLINE) | {"resumed_after": len(before)}

    def evaluation(self) -> Record:
        """Evaluates the adapter on held-out words."""
        flags = ["eval", f"--checkpoint={self.policy.checkpoint}", "--json"]
        ended = self._stage("evaluation", *flags)
        return self._memory(ended, footprint.PLAY) | {"figures": len(json.loads(ended.output))}

    def vllm(self) -> Record:
        """Takes online FoPO steps with vLLM as the sampler, which sleeps while the trainer works."""
        ended = self._stage("vllm", "train", self._start, "--online", "--engine=vllm")
        return self._trained(ended, footprint.ONLINE, change="runtime.engine=vllm")

    def deepspeed(self) -> Record:
        """Updates by FoPO under ZeRO-3."""
        ended = self._stage("deepspeed", "train", self._start, "--deepspeed=zero3")
        return self._trained(ended, footprint.PLAY, footprint.TRAINING, change="runtime.deepspeed=zero3")

    def speed(self) -> Record:
        """Times fixed work on one device, against the usual tools and against a bare matrix product."""
        arguments = [self.policy.base.location, self.policy.checkpoint, "cuda" if self.gpus else "cpu"]
        return json.loads(self._command("speed", ["benchmarks.gpu_check.speed", *arguments]).output)

    @property
    def _start(self) -> str:
        return f"--from={self.policy.checkpoint}"

    def _stage(self, part: str, command: str, *flags: str, stop_when: Callable[[], bool] | None = None) -> Ended:
        common = [self.policy.base.location, TASK, "--preset=gpu", f"--out={self.scratch / part}"]
        settings = [f"--set={assignment}" for assignment in self.assignments]
        return self._command(part, ["foresight", command, *common, *settings, *flags], stop_when)

    def _command(self, part: str, arguments: Sequence[object], stop_when: Callable[[], bool] | None = None) -> Ended:
        log = self.logs / f"{part}.log"
        ended = watch(arguments, log, self.gpus, self.deadline, stop_when or bool)
        if ended.status != (128 + signal.SIGTERM if stop_when else 0):
            last = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise PartFailed(f"It exited with status {ended.status}. The last line of {log.name} is: {last}")
        return ended

    def _memory(self, ended: Ended, *works: str, change: str | None = None) -> Record:
        choices = Choices(TASK, preset="gpu", assignments=[*self.assignments, *filter(None, [change])])
        config, task = choices.resolve()
        load = load_of(skeleton(self.policy.base), config, task, Machine.here(config.runtime), works)
        return {"peak_gb": ended.peak / GB, "estimate_gb": max(load.estimate(config.runtime).values()) / GB}

    def _trained(self, ended: Ended, *works: str, change: str | None = None) -> Record:
        steps = _steps(Path(ended.output.strip()))
        sign_of_life = "grad_norm" if "grad_norm" in steps[0] else "cross_entropy"  # SFT logs no gradient
        if not any(0 < step[sign_of_life] < float("inf") for step in steps):
            raise PartFailed(f"No step had a finite {sign_of_life} other than 0.")
        logged = {key: [step[key] for step in steps if key in step] for key in ("sampler_gap", "tokens_per_second")}
        figures = {key: (max if key == "sampler_gap" else median)(values) for key, values in logged.items() if values}
        return {"steps": len(steps), **figures, **self._memory(ended, *works, change=change)}


def _steps(folder: Path) -> list[Record]:
    return [step for _, step in read_records(folder / METRICS)]
