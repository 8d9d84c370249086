"""The work that is timed: a model with a non-zero adapter, and games whose length does not depend on the players."""

from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from benchmarks.backbones import BACKBONES
from foresight.config.settings import PlaySettings, RuntimeSettings
from foresight.episode import Instance
from foresight.games import GAMES, Task, rsa
from foresight.games.base import Game
from foresight.games.taboo import game as taboo
from foresight.games.taboo import lexicon
from foresight.models import tiny
from foresight.models.loading import Policy, add_adapter, load_model, save_checkpoint
from foresight.models.source import Source, find_source
from foresight.rollout.play import Match
from foresight.rollout.schedule import selfplay_matches
from foresight.runtime.devices import pick_device

REPLY_TOKENS = 16
RANDOM_8B = "llama-3-8b-shape"
_LLAMA_3_8B = BACKBONES["Meta-Llama-3-8B-Instruct"][1]


def make_policy(model: str, runtime: RuntimeSettings, folder: Path, layers: int | None = None) -> Policy:
    source = _random_llama(folder / RANDOM_8B, runtime, layers) if model == RANDOM_8B else find_source(model)
    if layers and model != RANDOM_8B:
        source = _first_layers(source, layers, folder / "cut")
    adapted = add_adapter(load_model(Policy(source), runtime), rank=16, seed=0)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.002)
    save_checkpoint(adapted, source, folder / "adapter", folder)
    return Policy(source, folder / "adapter")


def _first_layers(source: Source, layers: int, folder: Path) -> Source:
    AutoModelForCausalLM.from_pretrained(source.location, num_hidden_layers=layers).save_pretrained(folder)
    AutoTokenizer.from_pretrained(source.location).save_pretrained(folder)
    return Source(folder.name, str(folder), folder.name)


def _random_llama(folder: Path, runtime: RuntimeSettings, layers: int | None) -> Source:
    """Its tokenizer is trained on the rules and padded with made-up words, so that every id has a text."""
    words = [f" w{n}" for n in range(_LLAMA_3_8B["vocab_size"])]
    texts = [*taboo.RULES, *rsa.RULES, *lexicon.SHIPPED.read_text().splitlines()]
    tokenizer = tiny.train_tokenizer(texts, len(words) // 8)
    tokenizer.add_tokens(words[len(tokenizer) :])
    config = LlamaConfig(**_LLAMA_3_8B, bos_token_id=None, eos_token_id=tokenizer.eos_token_id)
    config.num_hidden_layers = layers or config.num_hidden_layers
    with pick_device(runtime):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Source(RANDOM_8B, str(folder), RANDOM_8B)


@dataclass(frozen=True)
class FixedGames(Task):
    """The real rules and boards, but every game lasts `rounds` and each seat hears 16 tokens a turn.

    Engines sample different words; this way they still do the same work.
    """

    rounds: int
    tokenizer: Any

    @classmethod
    def of(cls, name: str, rounds: int, policy: Policy) -> "FixedGames":
        settings = (
            taboo.TabooSettings(wordings=1, max_turns=rounds) if name == "WordTaboo" else rsa.RsaSettings(wordings=1)
        )
        return cls({name: settings}, rounds, AutoTokenizer.from_pretrained(policy.base.location))

    def matches(self, count: int, seed: int = 0) -> list[Match]:
        """One play of each instance, so that games share their rules and nothing else."""
        instances = GAMES[self.name].instances(self.settings[self.name], "train", count, Random(seed))
        return selfplay_matches(self, instances, PlaySettings(games=count, plays=1), seed, 1)

    def start(self, instance: Instance, seed: int) -> Game[Any]:
        game, filler = super().start(instance, seed), taboo.RULES[0].split()

        def resolve(role: str, text: str) -> None:
            other = game.roles[1 - game.roles.index(role)]
            if len(game.history) < 2 * self.rounds:
                ids = self.tokenizer.encode(" ".join(game.rng.sample(filler, 24)), add_special_tokens=False)
                game.relay(role, other, self.tokenizer.decode(ids[:REPLY_TOKENS]))
            else:
                reward = game.rng.uniform(-1, 1)
                game.finish("over", {role: reward, other: -reward})

        game.resolve = resolve  # type: ignore[method-assign]
        return game
