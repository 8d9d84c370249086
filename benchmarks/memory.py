"""`doctor`'s estimates against the bytes counted in a replay: python -m benchmarks.memory [--model M] [--task T]

The replay runs our sampler and our training pass on the `meta` device, whose tensors have sizes and no contents, so it
needs no GPU. Scripts choose the moves, and each reply is padded to its limit. SmolLM2's tokenizer stands in for the
backbone's. What CUDA itself takes, and what its allocator wastes, is not counted.
"""

import argparse
import weakref
from collections.abc import Sequence
from random import Random
from typing import Any

import torch
from tabulate import tabulate
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.workload import BACKBONES
from foresight.config.schema import Config
from foresight.games import Task
from foresight.hardware import PLAY, TRAINING
from foresight.hardware.machine import GB, Machine
from foresight.models.attention import IMPLEMENTATION
from foresight.models.chat import Chat
from foresight.models.loading import add_adapter, load_chat
from foresight.models.recomputing import recompute_where_needed
from foresight.models.sampling import CachingSampler, Completion
from foresight.models.scoring import Scorer, Span
from foresight.models.source import find_source
from foresight.planning.resources import load_of
from foresight.resolve.choices import Choices
from foresight.rollout.lineup import LEARNER, teaching_matches
from foresight.rollout.play import play
from foresight.rollout.players.base import Ask, Reply
from foresight.rollout.players.model import ModelPlayer
from foresight.rollout.players.scripted import ScriptedPlayer

TASKS = ("WordTaboo", "RSA", "GAMABench")
TOKENIZER = "SmolLM2-135M-Instruct"


class ByteCounter(TorchDispatchMode):
    """This counts the bytes of the `meta` tensors that are alive, and keeps the peak."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._seen: set[int] = set()
        self.live = self.peak = 0
        self._note(list(model.parameters()))

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self._note(tree_leaves(result))
        return result

    def _note(self, values: Sequence[object]) -> None:
        for storage in (value.untyped_storage() for value in values if isinstance(value, Tensor) and value.is_meta):
            if id(storage) not in self._seen:
                self._seen.add(id(storage))
                self.live += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        self.peak = max(self.peak, self.live)

    def _free(self, key: int, size: int) -> None:
        self._seen.remove(key)
        self.live -= size


class _ToldSampler(CachingSampler):
    """It takes each reply whole, as it is told. Decoding would add no memory, since the workspace is lent first."""

    told: dict[str, list[int]]

    def _extend(self, samples: Sequence[Completion], logits: Tensor) -> None:
        logits.float().log_softmax(-1).exp()  # the tables that drawing a token holds
        for sample in samples:
            for token in self.told[sample.request.seat]:
                self._append(sample, token, 0.0)


class _Puppet(ModelPlayer):
    """It says what the script would say, at full length, and keeps each turn's span."""

    def __init__(self, chat: Chat, sampler: _ToldSampler) -> None:
        super().__init__(LEARNER, chat, sampler, LEARNER)
        self.told_sampler, self.spans = sampler, list[Span]()

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        texts = [reply.text for reply in ScriptedPlayer().speak(asks)]
        told = self.told_sampler.told = {ask.seat: self._padded(ask, t) for ask, t in zip(asks, texts, strict=True)}
        replies = super().speak(asks)
        for seat, reply in told.items():
            row = list(self._views[seat].row)
            self.spans.append(Span(row, len(row) - len(reply), len(row)))
        return replies

    def _padded(self, ask: Ask, text: str) -> list[int]:
        limit, (*ids, stop) = self.chat.reply_limit(ask.game.reply_tokens), self.chat.encode_reply(text)
        filler = self.chat.tokenizer.encode(" um" if ask.game.name == "WordTaboo" else " ", add_special_tokens=False)
        return [*(ids + filler * limit)[: limit - 1], stop]


def skeleton(model: str) -> Any:
    """Returns a backbone in bfloat16, without memory for its weights."""
    config = AutoConfig.for_model(**BACKBONES[model])
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, attn_implementation=IMPLEMENTATION)


def _replay_games(model: Any, task: Task, config: Config, tokenizer: str) -> tuple[int, list[Span]]:
    chat, parallel = load_chat(find_source(tokenizer), config.chat), config.runtime.parallel_games
    layers, spans = model.model.layers, list[Span]()
    with ByteCounter(model) as counter:
        model.model.layers = layers[:1]  # without gradients, each layer frees what it takes; the cache is for all
        for game in task.games:
            one = task.only([game.name])
            drawn = game.instances(task.settings[game.name], "train", 400, Random(1))
            instances = [instance for instance in drawn if one.start(instance, 0).scriptable]
            count = 2 * max(1, 2 * parallel // len(task.all_roles(game.name)))
            player = _Puppet(chat, _ToldSampler(model, chat.stop_ids, 1.0, config.runtime.pack_tokens))
            play(one, teaching_matches(one, instances, count, LEARNER, 1), {LEARNER: player}, parallel)
            spans += player.spans
            del player
        model.model.layers = layers
    return counter.peak, spans


def _replay_step(model: Any, spans: Sequence[Span], config: Config, machine: Machine) -> int:
    """Trains on the pack with the most reply tokens, and on the longest."""
    model = add_adapter(model, config.sft.lora_rank, 0).train()
    recompute_where_needed(model, config.runtime, machine)
    scorer = Scorer(model, 1.0, config.runtime.pack_tokens)
    packs = list(scorer.packs(spans))
    fullest = max(packs, key=lambda pack: sum(len(spans[member]) for member in pack.members))
    with ByteCounter(model) as counter:
        moments = [torch.empty(2, *w.shape, device="meta") for w in model.parameters() if w.requires_grad]
        for pack in (max(packs, key=lambda pack: len(pack.ids)), fullest):
            scores = scorer.score(spans, pack)
            with torch.no_grad():
                scores.entropy()
            scores.logprobs.sum().backward()
            del scores
        del moments
    return counter.peak


def compare(model: str, task: str, assignments: Sequence[str] = (), tokenizer: str = TOKENIZER) -> list[dict[str, Any]]:
    """Returns the estimate and the count for play and for training, with the `gpu` preset and our own sampler."""
    config, games = Choices(task, model, "gpu", assignments=["runtime.engine=transformers", *assignments]).resolve()
    machine, empty = Machine.described("1x80", config.runtime), skeleton(model)
    estimates = load_of(empty, config, games, machine, [PLAY, TRAINING]).estimate(config.runtime)
    played, spans = _replay_games(empty, games, config, tokenizer)
    counts = {PLAY: played, TRAINING: _replay_step(empty, spans, config, machine)}
    return [
        {"model": model, "task": task, "work": work, "estimate_gb": need / GB, "counted_gb": counts[work] / GB}
        | {"ratio": need / counts[work]}
        for work, need in estimates.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=list(BACKBONES))
    parser.add_argument("--task", action="append")
    args = parser.parse_args()
    rows = [row for model in args.model or BACKBONES for task in args.task or TASKS for row in compare(model, task)]
    print(tabulate(rows, "keys", floatfmt=".2f"))


if __name__ == "__main__":
    main()
