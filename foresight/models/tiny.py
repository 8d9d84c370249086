"""`tiny`: a small transformer and its tokenizer, made from nothing."""

from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from foresight.config.settings import TinySettings

_USER, _ASSISTANT, _END = "<|user|>", "<|assistant|>", "<|end|>"
_TEMPLATE = (
    "{% for m in messages %}<|{{ 'assistant' if m.role == 'assistant' else 'user' }}|>{{ m.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_HEAD_WIDTH = 16


def train_tokenizer(texts: Iterable[str], vocabulary: int, phrases: bool = False) -> Any:
    """Return a byte-level tokenizer, which can encode any text, however little the games had of it."""
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not phrases)
    clauses = pre_tokenizers.Split(Regex(r"[^\w ]| or\b"), "isolated")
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


def random_model(tokenizer: Any, settings: TinySettings, seed: int) -> Any:
    """Return an untrained Qwen3 for the tokenizer.

    Qwen3 norms its queries and keys. With that, and embeddings that layers do not drown, copying is learnt early.
    """
    torch.manual_seed(seed)
    heads = settings.width // _HEAD_WIDTH
    config = Qwen3Config(
        vocab_size=len(tokenizer),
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
        eos_token_id=tokenizer.eos_token_id,
    )
    model = Qwen3ForCausalLM(config)
    torch.nn.init.normal_(model.get_input_embeddings().weight)
    return model
