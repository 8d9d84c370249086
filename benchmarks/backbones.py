"""The shapes of the large backbones, as their makers' configs give them, so that nothing has to be downloaded."""

from typing import Any

from transformers import Gemma2Config, LlamaConfig, Qwen2Config, Qwen3Config


def _sizes(vocabulary: int, width: int, inner: int, layers: int, heads: int, keys: int, head: int) -> dict[str, int]:
    return {
        "vocab_size": vocabulary, "hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers,
        "num_attention_heads": heads, "num_key_value_heads": keys, "head_dim": head, "max_position_embeddings": 8192,
    }  # fmt: skip


BACKBONES: dict[str, tuple[Any, dict[str, int]]] = {
    "Meta-Llama-3-8B-Instruct": (LlamaConfig, _sizes(128256, 4096, 14336, 32, 32, 8, 128)),
    "Qwen3-8B": (Qwen3Config, _sizes(151936, 4096, 12288, 36, 32, 8, 128)),
    "Qwen3-14B": (Qwen3Config, _sizes(151936, 5120, 17408, 40, 40, 8, 128)),
    "gemma-2-9b-it": (Gemma2Config, _sizes(256000, 3584, 14336, 42, 16, 8, 256)),
    "DeepSeek-R1-Distill-Qwen-7B": (Qwen2Config, _sizes(152064, 3584, 18944, 28, 28, 4, 128)),
}
