"""The keys and values of one batch of seats while they take a turn, and the two layouts that fill them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foresight.models.attention import Blocks, Kernel, Mask, masked_attention
from foresight.models.packing import Row


class Workspace:
    """Holds the cache's memory from turn to turn, as [seats, layers, key or value, heads, positions, width]."""

    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape = (config.num_hidden_layers, 2, heads, width)
        self._memory = torch.zeros(0, dtype=model.dtype, device=model.device)

    def lend(self, seats: int, positions: int) -> Tensor:
        """Return a cache of this size. Leftovers of earlier turns stay in it; they are finite, and masked out."""
        layers, pair, heads, width = self._shape
        size = seats * layers * pair * heads * positions * width
        if size > len(self._memory):
            self._memory = self._memory.new_zeros(0)  # free the old block before taking the new
            self._memory = self._memory.new_zeros(size + size // 4)
        return self._memory[:size].view(seats, layers, pair, heads, positions, width)


class Prefill:
    """Reads the unread ends of prompts. `rows[i]` follows the `known[i]` tokens that line i of the cache holds."""

    def __init__(self, rows: Sequence[Row], known: Sequence[int], cache: Tensor) -> None:
        lengths = [old + len(row.places) for old, row in zip(known, rows, strict=True)]
        self._cache, self._blocks = cache, Blocks(rows, lengths, cache.device)
        lines = [line for line, row in enumerate(rows) for _ in row.places]
        positions = [position for old, length in zip(known, lengths, strict=True) for position in range(old, length)]
        places = [place for row in rows for place in row.places]
        self._lines, self._positions, self._places = torch.tensor([lines, positions, places], device=cache.device)

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Store the prompts' keys and values, and return the attention's output."""
        held = []
        for cache, new in zip(self._cache[:, kernel.layer].unbind(1), (key, value), strict=True):
            cache[self._lines, :, self._positions] = new.transpose(0, 1).index_select(0, self._places)
            blocks = zip(self._blocks.runs, self._blocks.masks, strict=True)
            held.append([cache[run, :, : mask.keys] for run, mask in blocks])
        return self._blocks.attend(kernel, query, *held)


class Decode:
    """Reads one new token for each of the first `len(positions)` seats."""

    def __init__(self, cache: Tensor, positions: list[int]) -> None:
        self._positions = torch.tensor(positions, device=cache.device)
        self._seats = torch.arange(len(positions), device=cache.device)
        self._cache = cache[: len(positions), ..., : max(positions) + 1, :]
        self._mask = Mask(self._positions[:, None], max(positions) + 1)

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Store the new tokens' keys and values, and return the attention's output."""
        keys, values = self._cache[:, kernel.layer].unbind(1)
        keys[self._seats, :, self._positions] = key.transpose(0, 1)
        values[self._seats, :, self._positions] = value.transpose(0, 1)
        mixed = masked_attention(kernel, query.transpose(0, 1)[:, :, None], keys, values, self._mask)
        return mixed[:, :, 0].transpose(0, 1)
