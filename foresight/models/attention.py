"""Attention over packed streams, plugged into transformers' own model classes.

A model with this attention takes a `layout` argument, which says what each token may look at.
Everything else in the architecture is transformers' code.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface

from foresight.models.packing import Pack, Row

IMPLEMENTATION = "foresight_packed"

# The model's own rule, causal or with a window: given a batch, a head and two positions, may the query see the key?
Sees = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_POSITIONS = ("position_ids", "cache_position")  # which models pass on, though they have applied them already
_PADDING = 1.2  # how much larger padding may make a block of rows
_CALL_COST = 4096  # what one more call of the kernel costs, in pairs of a query and a key
_MOST_KEYS_KEPT = 1024  # beyond this, attention's probabilities would take more memory than all other activations


@dataclass(frozen=True)
class Kernel:
    """Describes how one layer attends."""

    layer: int
    scale: float | None
    softcap: float | None
    sees: Sees


class Layout(Protocol):
    """Says which tokens of a stream each token may look at."""

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Return the attention's output. All tensors are [heads, tokens, width], with fewer key heads at times."""


class Mask:
    """Says which of `keys` positions the queries at `positions` [batch, queries] see. It serves all layers."""

    def __init__(self, positions: Tensor, keys: int) -> None:
        self.positions = positions
        self.keys = keys
        self._biases: dict[Sees, Tensor] = {}

    def bias(self, sees: Sees, groups: int, dtype: torch.dtype) -> Tensor:
        """Return what is added to the scores: 0 for a key that is seen, and minus infinity for the others."""
        if sees not in self._biases:
            keys = torch.arange(self.keys, device=self.positions.device)
            batch = head = keys[:1]  # 0, since the rule is the same for all
            seen = sees(batch, head, self.positions.repeat(1, groups)[:, None, :, None], keys)
            self._biases[sees] = torch.where(seen, 0.0, -torch.inf).to(dtype)
        return self._biases[sees]


def masked_attention(kernel: Kernel, query: Tensor, key: Tensor, value: Tensor, mask: Mask) -> Tensor:
    """Return the attention's output, for tensors of [batch, heads, tokens, width]."""
    batch, heads, tokens, width = query.shape
    groups = heads // key.shape[1]
    # Query heads that share a key head are stacked as more queries, so keys and values are read once.
    stacked = query.reshape(batch, key.shape[1], groups * tokens, width)
    bias = mask.bias(kernel.sees, groups, query.dtype)
    scale, cpu_bfloat16 = kernel.scale or width**-0.5, query.is_cpu and query.dtype == torch.bfloat16
    if kernel.softcap is not None:
        scores = torch.tanh(stacked @ key.mT * scale / kernel.softcap) * kernel.softcap + bias
        mixed = scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value
    elif cpu_bfloat16 and query.requires_grad and mask.keys <= _MOST_KEYS_KEPT:
        mixed = _KeptSoftmax.apply(stacked, key, bias, scale) @ value
    elif cpu_bfloat16 and groups * tokens == 1:  # the kernel takes twice as long for a lone query as for two
        twice = stacked.repeat(1, 1, 2, 1)
        mixed = functional.scaled_dot_product_attention(twice, key, value, bias, scale=scale)[:, :, :1]
    else:
        mixed = functional.scaled_dot_product_attention(stacked, key, value, bias, scale=scale)
    return mixed.reshape(batch, heads, tokens, width)


class _KeptSoftmax(torch.autograd.Function):
    """Attention's probabilities, kept for the backward pass. On a CPU in bfloat16, recomputing them is twice as slow.

    As in the fused kernels, the scores are in float32, since some models' are too large to be rounded.
    """

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, bias: Tensor, scale: float) -> Tensor:
        probabilities = query.new_empty(*query.shape[:-1], key.shape[-2])
        for row in range(len(query)):  # one at a time, so that the scores stay in the processor's cache
            scores = torch.baddbmm(bias[row].float(), query[row].float(), key[row].float().mT, alpha=scale)
            probabilities[row] = scores.softmax(-1)
        context.scale = scale
        context.save_for_backward(query, key, probabilities)
        return probabilities

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query, key, probabilities = context.saved_tensors
        of_scores = torch._softmax_backward_data(gradients[0], probabilities, -1, probabilities.dtype)
        return of_scores @ key * context.scale, of_scores.mT @ query * context.scale, None, None


class Blocks:
    """Groups rows whose last tokens are the queries, so that neighbours of a similar size attend in one call."""

    def __init__(self, rows: Sequence[Row], lengths: Sequence[int], device: torch.device) -> None:
        self.runs = list(_similar_runs([row.own for row in rows], lengths))
        self.masks = []
        facts = torch.tensor([(row.own, row.places[-1], length - 1) for row, length in zip(rows, lengths, strict=True)])
        places, real = [], []
        for run in self.runs:
            own, last_place, last_position = facts[run, :, None].unbind(1)
            ahead = torch.arange(int(own.max())) - (own - 1)  # of the row's last token, which the padding repeats
            places.append((last_place + ahead.clamp(max=0)).flatten())
            real.append((ahead <= 0).flatten())
            self.masks.append(Mask((last_position + ahead.clamp(max=0)).to(device), max(lengths[run])))
        padded, kept = torch.cat(places), torch.cat(real).nonzero()[:, 0]
        self._pad, self._unpad = padded.to(device), kept[padded[kept].argsort()].to(device)

    def gather(self, stream: Tensor, places: Tensor, shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
        """Turn a stream of [heads, tokens, width] into one tensor of [rows, heads, tokens, width] for each block."""
        parts = stream.transpose(0, 1).index_select(0, places).split([rows * tokens for rows, tokens in shapes])
        return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)]

    def attend(self, kernel: Kernel, query: Tensor, keys: Sequence[Tensor], values: Sequence[Tensor]) -> Tensor:
        """Return the attention's output in the stream's order, given each block's keys and values."""
        queries = self.gather(query, self._pad, [mask.positions.shape for mask in self.masks])
        mixed = [masked_attention(kernel, *block) for block in zip(queries, keys, values, self.masks, strict=True)]
        return torch.cat([x.transpose(1, 2).flatten(0, 1) for x in mixed]).index_select(0, self._unpad).transpose(0, 1)


def _similar_runs(queries: Sequence[int], keys: Sequence[int]) -> Iterator[slice]:
    start = tallest = widest = needed = 0
    for i, (height, width) in enumerate(zip(queries, keys, strict=True)):
        tallest, widest, needed = max(tallest, height), max(widest, width), needed + height * width
        if tallest * widest * (i + 1 - start) > _PADDING * needed + _CALL_COST:
            yield slice(start, i)
            start, tallest, widest, needed = i, height, width, height * width
    yield slice(start, len(queries))


class PackLayout:
    """Lets each row's own tokens attend to the whole row, shared prefix included. It is differentiable."""

    def __init__(self, pack: Pack, device: torch.device) -> None:
        self.tokens, self.longest_row = len(pack.ids), max(len(row.places) for row in pack.rows)
        rows = sorted(pack.rows, key=lambda row: (row.own, len(row.places)))
        self._blocks = Blocks(rows, [len(row.places) for row in rows], device)
        self._shapes = [(len(mask.positions), mask.keys) for mask in self._blocks.masks]
        places = []
        for run, (_, keys) in zip(self._blocks.runs, self._shapes, strict=True):
            for row in rows[run]:
                places += row.places + [0] * (keys - len(row.places))
        self._places = torch.tensor(places, device=device)

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Return the attention's output for the pack's stream."""
        keys, values = (self._blocks.gather(x, self._places, self._shapes) for x in (key, value))
        return self._blocks.attend(kernel, query, keys, values)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Sees,
    *,
    layout: Layout,
    scaling: float | None = None,
    softcap: float | None = None,
    **rest: Any,
) -> tuple[Tensor, None]:
    if unknown := [name for name, given in rest.items() if isinstance(given, Tensor) and name not in _POSITIONS]:
        raise NotImplementedError(f"its attention also takes {unknown[0]}")
    kernel = Kernel(module.layer_idx, scaling, softcap, attention_mask)
    # Squeezed, here and at the logits, since an index's backward pass would fill and copy the whole tensor.
    return layout.attend(kernel, query.squeeze(0), key.squeeze(0), value.squeeze(0)).transpose(0, 1)[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, lambda *, mask_function, **_: mask_function)  # the rule, and no mask


def takes_layouts(model: Any) -> bool:
    """Return whether the model has this attention, and so the fast paths."""
    return model.config.get_text_config()._attn_implementation == IMPLEMENTATION


def stream_inputs(model: Any, ids: list[int], positions: list[int], layout: Layout) -> dict[str, Any]:
    """Return the arguments with which the model reads a stream."""
    # Without the row of ones, transformers would infer rows from the positions, and add those to its rule.
    stream = torch.tensor([[ids], [positions], [[1] * len(ids)]], device=model.device)
    tensors = dict(zip(("input_ids", "position_ids", "attention_mask"), stream, strict=True))
    return tensors | {"layout": layout, "use_cache": False}


def stream_logits(model: Any, ids: list[int], positions: list[int], layout: Layout, wanted: list[int]) -> Tensor:
    """Run a stream, and return the logits at the `wanted` places only, as [len(wanted), vocabulary]."""
    keep = torch.tensor(wanted, device=model.device)
    return model(**stream_inputs(model, ids, positions, layout), logits_to_keep=keep).logits.squeeze(0)
