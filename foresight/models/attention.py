"""Attention over packed streams, plugged into transformers' own model classes.

A model loaded with this attention takes a `layout` argument, which says what each token may look at.
Everything else in the architecture is transformers' code.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface

from foresight.models.packing import Pack

IMPLEMENTATION = "foresight_packed"

# Architectures whose attention is fully described by `Kernel`. Each is tested against transformers' own.
FAMILIES = frozenset({"gemma2", "gpt2", "llama", "mistral", "qwen2", "qwen3"})


@dataclass(frozen=True)
class Kernel:
    """How one layer attends."""

    layer: int
    scale: float | None
    softcap: float | None
    window: int | None


class Layout(Protocol):
    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """All are [heads, tokens of the stream, width]; there may be fewer key and value heads."""


class Mask:
    """Which of `keys` positions the queries at `positions` [batch, queries] see. Built once for all layers."""

    def __init__(self, positions: Tensor, keys: int) -> None:
        self.positions = positions
        self.keys = keys
        self._biases: dict[int | None, Tensor] = {}

    def bias(self, window: int | None, groups: int, dtype: torch.dtype) -> Tensor:
        if window not in self._biases:
            age = self.positions[:, None, :, None] - torch.arange(self.keys, device=self.positions.device)
            hidden = (age < 0) | (age >= (window or self.keys))
            bias = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._biases[window] = bias.repeat(1, 1, groups, 1)
        return self._biases[window]

    @classmethod
    def for_tail(cls, own: int, keys: int, device: torch.device) -> "Mask":
        """For one row, whose last `own` tokens are the queries."""
        return cls(torch.arange(keys - own, keys, device=device)[None], keys)


def masked_attention(kernel: Kernel, query: Tensor, key: Tensor, value: Tensor, mask: Mask) -> Tensor:
    """On [batch, heads, tokens, width]."""
    batch, heads, tokens, width = query.shape
    groups = heads // key.shape[1]
    # Query heads that share a key head are stacked as more queries, so keys and values are read once.
    stacked = query.reshape(batch, key.shape[1], groups * tokens, width)
    bias = mask.bias(kernel.window, groups, query.dtype)
    if kernel.softcap is None:
        mixed = functional.scaled_dot_product_attention(stacked, key, value, bias, scale=kernel.scale)
    else:
        scores = stacked @ key.mT * (kernel.scale or width**-0.5)
        scores = torch.tanh(scores / kernel.softcap) * kernel.softcap + bias
        mixed = scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value
    return mixed.reshape(batch, heads, tokens, width)


class PackLayout:
    """Each row's own tokens attend to the whole row, shared prefix included. Differentiable."""

    def __init__(self, pack: Pack, device: torch.device) -> None:
        self._own = [row.own for row in pack.rows]
        self._lengths = [len(row.places) for row in pack.rows]
        self._places = torch.tensor([place for row in pack.rows for place in row.places], device=device)
        self._masks = [Mask.for_tail(row.own, len(row.places), device) for row in pack.rows]

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        queries = query[None].split(self._own, 2)
        keys, values = (x.index_select(1, self._places)[None].split(self._lengths, 2) for x in (key, value))
        rows = zip(queries, keys, values, self._masks, strict=True)
        return torch.cat([masked_attention(kernel, *row) for row in rows], 2)[0]


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout,
    scaling: float | None = None,
    softcap: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    kernel = Kernel(module.layer_idx, scaling, softcap, sliding_window)
    return layout.attend(kernel, query[0], key[0], value[0]).transpose(0, 1)[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)


def takes_layouts(model: Any) -> bool:
    return model.config._attn_implementation == IMPLEMENTATION


def stream_logits(model: Any, ids: list[int], positions: list[int], layout: Layout, wanted: list[int]) -> Tensor:
    """Runs a stream, and the output layer only at the `wanted` places: [len(wanted), vocabulary]."""
    stream = torch.tensor([ids, positions], device=model.device)
    keep = torch.tensor(wanted, device=model.device)
    output = model(input_ids=stream[:1], position_ids=stream[1:], layout=layout, logits_to_keep=keep, use_cache=False)
    return output.logits[0]
