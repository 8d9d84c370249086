"""Gradient norms from a backward pass that stops at each reply's own tokens.

What comes before a reply is read once, without gradients, and leaves its keys and values. The replies are then read
again side by side. They do not meet, so one backward pass carries each reply's own gradient past every trained matrix.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from foresight.models.attention import Kernel, PackLayout, stream_logits, takes_layouts
from foresight.models.lora import FusedLora
from foresight.models.packing import Pack, Row
from foresight.models.scoring import Scorer, Span
from foresight.runtime import notice_once, ranks
from foresight.training.gradients.norms import Measured, logit_norms

_Kept = dict[int, tuple[Tensor, Tensor]]  # each layer's keys and values


def own_token_norms(scorer: Scorer, spans: Sequence[Span]) -> list[Measured]:
    """Estimates from the trained matrices' gradients, less what they owe to their work on the earlier tokens."""
    model = scorer.model
    if not takes_layouts(model):
        notice_once("Without the fast paths, FoPO's norms are estimated at the logits, which is rougher.")
        return logit_norms(scorer, spans)
    found: dict[int, Measured] = {}
    for pack in scorer.packs(spans):
        context = _Keeping(pack, model.device)
        with torch.no_grad():
            stream_logits(model, pack.ids, pack.positions, context, [0])
        replies, row_of = _replies_of(pack, spans)
        norms = torch.zeros(len(replies.rows), device=model.device, requires_grad=True)
        with _tapped(model, norms, _Replies(replies, model.device)):
            scores = scorer.score(spans, replies, _After(context.kept, replies, model.device))
            means = scores.means(scores.logprobs)
            (squares,) = torch.autograd.grad(means.sum(), norms)
        measured = list(map(Measured, means.tolist(), squares.tolist()))
        found |= {member: measured[row] for member, row in row_of.items()}
    found = ranks.merge(found)
    return [found[member] for member in range(len(spans))]


def _replies_of(pack: Pack, spans: Sequence[Span]) -> tuple[Pack, dict[int, int]]:
    """Returns a stream of the pack's distinct replies alone, from the shortest, and the row of each span in it.

    Places past the stream's end stand for those of the pack.
    """
    twins: dict[tuple[object, ...], list[int]] = {}
    for member in sorted(pack.members, key=lambda member: len(spans[member])):
        span, places = spans[member], pack.rows[pack.members[member]].places
        allowed = tuple(map(tuple, span.allowed or ()))
        twins.setdefault((places[span.start - 1], tuple(span.reply), allowed), []).append(member)
    replies, size = Pack(), sum(len(spans[members[0]]) for members in twins.values())
    for first, *_ in twins.values():
        span, places = spans[first], pack.rows[pack.members[first]].places
        own = range(len(replies.ids), len(replies.ids) + len(span))
        replies.members[first] = len(replies.rows)
        replies.rows.append(Row([*(size + place for place in places[: span.start - 1]), *own], len(span)))
        replies.ids += span.row[span.start - 1 : span.end - 1]
        replies.positions += range(span.start - 1, span.end - 1)
    return replies, {member: row for row, members in enumerate(twins.values()) for member in members}


class _Keeping(PackLayout):
    def __init__(self, pack: Pack, device: torch.device) -> None:
        super().__init__(pack, device)
        self.kept: _Kept = {}

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.kept[kernel.layer] = key, value
        return super().attend(kernel, query, key, value)


class _After(PackLayout):
    def __init__(self, kept: _Kept, replies: Pack, device: torch.device) -> None:
        super().__init__(replies, device)
        self._kept = kept

    def attend(self, kernel: Kernel, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = self._kept[kernel.layer]
        return super().attend(kernel, query, torch.cat([key, keys], 1), torch.cat([value, values], 1))


class _Replies:
    """The stream's rows, padded in blocks whose lengths are within a factor of two."""

    def __init__(self, replies: Pack, device: torch.device) -> None:
        self._blocks = []
        for _, rows in itertools.groupby(replies.rows, lambda row: (row.own - 1).bit_length()):
            lengths, lasts = torch.tensor([(row.own, row.places[-1]) for row in rows], device=device).T[..., None]
            back = torch.arange(int(lengths.max()), device=device)
            real = back < lengths
            self._blocks.append((lasts - back * real, real[:, :, None] & real[:, None]))

    def squared_norms(self, gradients: Tensor, inputs: Tensor) -> Tensor:
        """Of each row's gradient G'X for a matrix that was applied to `inputs`: the sum of (GG')(XX'), entrywise."""
        found = []
        for places, real in self._blocks:
            g, x = (one.index_select(0, places.flatten()).unflatten(0, places.shape) for one in (gradients, inputs))
            found.append(((g @ g.mT).float() * (x @ x.mT) * real).sum((1, 2)))
        return torch.cat(found).clamp(min=0)


class _Tap(torch.autograd.Function):
    """Passes a layer's output on. The "gradient" of `norms` is what `measure` makes of its gradient and input."""

    @staticmethod
    def forward(context: Any, output: Tensor, norms: Tensor, x: Tensor, measure: Callable[..., Tensor]) -> Tensor:
        context.measure = measure
        context.save_for_backward(x)
        return output.clone()  # since some models go on to change it in place

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        squares = context.measure(gradients[0].flatten(0, -2), context.saved_tensors[0].flatten(0, -2))
        return gradients[0], squares, None, None


@contextmanager
def _tapped(model: Any, norms: Tensor, replies: _Replies) -> Iterator[None]:
    def tap_matrix(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return _Tap.apply(output, norms, inputs[0].detach(), replies.squared_norms)

    def tap_adapter(layer: FusedLora, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        down, up, scale = layer.factors(inputs[0])
        down, up = down.detach() * scale, up.detach() * scale  # copies, which outlast ZeRO-3's gathering

        def measure(gradient: Tensor, x: Tensor) -> Tensor:
            return replies.squared_norms(gradient @ up, x) + replies.squared_norms(gradient, x @ down.T)

        return _Tap.apply(output, norms, inputs[0].detach(), measure)

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, FusedLora):
                hooks.enter_context(layer.register_forward_hook(tap_adapter, prepend=True))
            elif isinstance(layer, nn.Linear | Conv1D) and layer.weight.requires_grad:
                hooks.enter_context(layer.register_forward_hook(tap_matrix, prepend=True))
        yield
