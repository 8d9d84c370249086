"""`tiny`: a small transformer and its tokenizer, made from nothing."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from foresight.config.settings import TinySettings

_USER, _ASSISTANT, _END = "<|user|>", "<|assistant|>", "<|end|>"
_TEMPLATE = (  # `generation` marks the replies, for TRL's `assistant_only_loss`
    "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>{% generation %}{{ m.content }}<|end|>"
    "{% endgeneration %}{% else %}<|user|>{{ m.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_HEAD_WIDTH = 16
_SEVERAL = " "  # no name; its vector marks a token of several


def train_tokenizer(texts: Iterable[str], vocabulary: int, phrases: bool = False, names: Collection[str] = ()) -> Any:
    """Return a byte-level tokenizer, which can encode any text, however little the games had of it.

    With `phrases`, a token may span a clause. A run of the words in `names` then counts as a clause of its own.
    """
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not phrases)
    runs = rf"|(?: (?:{'|'.join(map(re.escape, sorted(names)))})\b)+" if names else ""
    clauses = pre_tokenizers.Split(Regex(rf"[^\w ]| or\b{runs}"), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([clauses, as_bytes]) if phrases else as_bytes
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        special_tokens=[_END, _USER, _ASSISTANT],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=_END, chat_template=_TEMPLATE)


def random_model(tokenizer: Any, settings: TinySettings, seed: int, names: Collection[str] = ()) -> Any:
    """Return an untrained Qwen3 for the tokenizer.

    Qwen3 norms its queries and keys. With that, and embeddings that layers do not drown, copying is learnt early.
    """
    torch.manual_seed(seed)
    model = Qwen3ForCausalLM(tiny_config(settings, len(tokenizer), tokenizer.eos_token_id))
    torch.nn.init.normal_(model.get_input_embeddings().weight)
    _spell_out(model.get_input_embeddings().weight.data, tokenizer, names)
    return model


def tiny_config(settings: TinySettings, vocabulary: int, end_token: int | None = None) -> Any:
    """Returns the transformers config of `tiny`."""
    heads = settings.width // _HEAD_WIDTH
    return Qwen3Config(
        vocab_size=vocabulary,
        hidden_size=settings.width,
        intermediate_size=2 * settings.width,
        num_hidden_layers=settings.layers,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        head_dim=_HEAD_WIDTH,
        max_position_embeddings=4096,
        initializer_range=settings.width**-0.5 / 2,
        tie_word_embeddings=False,
        bos_token_id=None,
        eos_token_id=end_token,
    )


def _spell_out(embeddings: Tensor, tokenizer: Any, names: Collection[str]) -> None:
    """A token for a run of names starts as the sum of their vectors, so that it shows which of them it has."""
    vectors = {name: torch.randn(embeddings.shape[1]) for name in [*sorted(names), _SEVERAL]} if names else {}
    for token in range(len(tokenizer)):
        words = tokenizer.decode([token]).split()
        if words and all(word in names for word in words):
            parts = [vectors[word] for word in words + [_SEVERAL] * (len(words) > 1)]
            embeddings[token] = torch.stack(parts).sum(0) / len(parts) ** 0.5
