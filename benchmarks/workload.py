"""The work that is timed: a model with a non-zero adapter, and games whose length does not depend on the players."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from random import Random
from string import ascii_lowercase
from typing import Any

import torch
from tokenizers.models import BPE
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from foresight.config.settings import PlaySettings, RuntimeSettings
from foresight.episode import Instance
from foresight.games import GAMES, Task, rsa
from foresight.games.base import Game
from foresight.games.prompts import templates
from foresight.games.taboo import game as taboo
from foresight.games.taboo import lexicon
from foresight.hardware.devices import pick_device
from foresight.models import tiny
from foresight.models.loading import Policy, add_adapter, load_model, save_checkpoint
from foresight.models.source import Source, find_source, shipped_shapes
from foresight.rollout.lineup import Lineup
from foresight.rollout.play import Match

REPLY_TOKENS = 16
RANDOM_8B, RANDOM_SMALL = "llama-3-8b-shape", "small-llama-shape"
BACKBONES = {hub_id.split("/")[1]: shape for hub_id, shape in shipped_shapes().items()}
_LLAMA_3_8B = {name: size for name, size in BACKBONES["Meta-Llama-3-8B-Instruct"].items() if name != "model_type"}
_SMALL = {"vocab_size": 8000, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 32}
RANDOM_SHAPES = {
    RANDOM_8B: _LLAMA_3_8B,
    RANDOM_SMALL: _LLAMA_3_8B | _SMALL | {"num_attention_heads": 2, "num_key_value_heads": 1},
}


def make_policy(model: str, runtime: RuntimeSettings, folder: Path, layers: int | None = None) -> Policy:
    """Gives a model, or random weights of one of the `RANDOM_SHAPES`, an adapter that is not zero."""
    if model in RANDOM_SHAPES:
        source = _random_llama(folder / model, RANDOM_SHAPES[model], runtime, layers)
    else:
        source = _first_layers(find_source(model), layers, folder / "cut") if layers else find_source(model)
    adapted = add_adapter(load_model(Policy(source), runtime), rank=16, seed=0)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.002)
    save_checkpoint(adapted, source, folder / "adapter", folder)
    return Policy(source, folder / "adapter")


def _first_layers(source: Source, layers: int, folder: Path) -> Source:
    config = AutoConfig.from_pretrained(source.location)
    for name, value in vars(config).items():
        if isinstance(value, list) and len(value) == config.num_hidden_layers:  # such as each layer's type
            setattr(config, name, value[:layers])
    config.num_hidden_layers = layers
    AutoModelForCausalLM.from_pretrained(source.location, config=config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(source.location).save_pretrained(folder)
    return Source(folder.name, str(folder), folder.name)


def _padded_tokenizer(size: int) -> Any:
    """It is trained on the rules and padded with made-up words, so that every id has a text.

    They go into its own vocabulary, because 100,000 added tokens would take seconds to load, each time.
    """
    texts = [
        *templates("taboo")["brief"]["rules"],
        *templates("rsa")["brief"]["rules"],
        *lexicon.SHIPPED.read_text().splitlines(),
    ]
    tokenizer = tiny.train_tokenizer(texts, size // 8)
    learnt = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    vocabulary, words = learnt["vocab"], itertools.product(ascii_lowercase, repeat=4)
    while len(vocabulary) < size:
        vocabulary.setdefault("Ġ" + "".join(next(words)), len(vocabulary))  # Ġ is how a leading space is written
    tokenizer.backend_tokenizer.model = BPE(vocabulary, [*map(tuple, learnt["merges"])], ignore_merges=True)
    return tokenizer


def _random_llama(folder: Path, sizes: dict[str, int], runtime: RuntimeSettings, layers: int | None) -> Source:
    tokenizer = _padded_tokenizer(sizes["vocab_size"])
    config = LlamaConfig(**sizes, bos_token_id=None, eos_token_id=tokenizer.eos_token_id)
    config.num_hidden_layers = layers or config.num_hidden_layers
    with pick_device(runtime):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder, max_shard_size="2GB")
    tokenizer.save_pretrained(folder)
    return Source(folder.name, str(folder), folder.name)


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
        return Lineup(self, PlaySettings(plays=1)).matches(instances, count, seed, 1)

    def start(self, instance: Instance, seed: int) -> Game[Any]:
        game, filler = super().start(instance, seed), templates("taboo")["brief"]["rules"][0].split()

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
