"""Gradients of each span's mean log-prob over the trained weights: their squared norms, and slopes in one direction."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

from foresight.errors import UserError
from foresight.models import packing
from foresight.models.lora import FusedLora, linear
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import Weights, is_sharded, trained_weights
from foresight.runtime import notice_once, ranks


@dataclass(frozen=True)
class Measured:
    """What one pass found out about a span."""

    mean_logprob: float
    squared_norm: float


def exact_norms(scorer: Scorer, spans: Sequence[Span]) -> list[Measured]:
    """Measures each span exactly: for plain LoRA with one backward pass for a pack, and otherwise for a span."""
    layers = _fused_layers(scorer.model)
    if layers is None and is_sharded(scorer.model):
        raise UserError(
            "Under ZeRO-3, exact norms need a plain LoRA adapter on a model with the fast paths. Use zero2."
        )
    if layers is None:
        notice_once("Exact norms take one backward pass per turn on this model; foresight.norms=probes is faster.")
        return [one for part in ranks.gather([_by_autograd(scorer, s) for s in ranks.share(spans)]) for one in part]
    found: dict[int, Measured] = {}
    for pack in scorer.packs(spans, apart=True):
        # Rows do not meet, so one backward pass carries each row's own gradient past every layer.
        norms = torch.zeros(len(pack.rows), device=scorer.model.device, requires_grad=True)
        with _measuring(layers, norms, _Stream.of(pack, norms.device)):
            scores = scorer.score(spans, pack)
            means = scores.means(scores.logprobs)
            (squares,) = torch.autograd.grad(means.sum(), norms)
        found.update(zip(scores.members, map(Measured, means.tolist(), squares.tolist()), strict=True))
    found = ranks.merge(found)
    return [found[member] for member in range(len(spans))]


def _fused_layers(model: Any) -> list[FusedLora] | None:
    """None unless these layers hold all trained weights, and see all of a pack's tokens."""
    layers = [layer for layer in model.modules() if isinstance(layer, FusedLora)]
    complete = 2 * len(layers) == len(trained_weights(model)) and model.get_output_embeddings() not in layers
    return layers if complete else None


def _by_autograd(scorer: Scorer, span: Span) -> Measured:
    mean = scorer.score([span], next(scorer.packs([span]))).logprobs.mean()
    gradients = torch.autograd.grad(mean, list(trained_weights(scorer.model).values()), materialize_grads=True)
    return Measured(mean.item(), float(torch.nn.utils.get_total_norm(gradients)) ** 2)


@dataclass(frozen=True)
class _Stream:
    """Rows kept apart repeat their common prefixes. Only the gradients differ there, not the activations."""

    lengths: list[int]
    originals: Tensor  # the place of each distinct token's first occurrence
    copies: Tensor  # for each place, which distinct token it holds

    @classmethod
    def of(cls, apart: packing.Pack, device: torch.device) -> "_Stream":
        rows = [[apart.ids[place] for place in row.places] for row in apart.rows]
        (merged,) = packing.pack(rows, len(apart.ids), packing.share_prefixes)
        copies = [place for i, row in enumerate(rows) for place in merged.rows[merged.members[i]].places[: len(row)]]
        first = {copy: place for place, copy in reversed(list(enumerate(copies)))}
        originals = [first[copy] for copy in range(len(first))]
        return cls([*map(len, rows)], torch.tensor(originals, device=device), torch.tensor(copies, device=device))

    def squared_norms(self, gradients: Tensor, inputs: Tensor) -> Tensor:
        """Of each row's gradient for a matrix that was applied to `inputs`."""
        rows = zip(gradients.split(self.lengths), inputs.split(self.lengths), strict=True)
        return torch.stack([g.T @ x for g, x in rows]).float().square().sum((1, 2))


class _MeasuredLora(torch.autograd.Function):
    """A LoRA layer that gives, as the "gradient" of `norms`, each row's squared gradient norm for A and B.

    Autograd then adds those up over the layers.
    """

    @staticmethod
    def forward(context: Any, layer: FusedLora, stream: _Stream, norms: Tensor, x: Tensor) -> Tensor:
        context.layer, context.stream = layer, stream
        context.save_for_backward(x)
        distinct = FusedLora.forward(layer, x.flatten(0, -2).index_select(0, stream.originals))
        return distinct.index_select(0, stream.copies).unflatten(0, x.shape[:-1])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None, Tensor, Tensor | None]:
        (given,), stream = context.saved_tensors, context.stream
        gradient, x = gradients[0].flatten(0, -2), given.flatten(0, -2)
        down, up, scale = context.layer.factors(x)
        middle, middle_gradient = x @ down.T * scale, gradient @ up * scale
        squares = stream.squared_norms(middle_gradient, x) + stream.squared_norms(middle, gradient)
        if not context.needs_input_grad[3]:
            return None, None, squares, None
        of_input = linear(gradient, context.layer.base_weight.T).addmm_(middle_gradient, down)
        return None, None, squares, of_input.view_as(given)


@contextmanager
def _measuring(layers: Sequence[FusedLora], norms: Tensor, stream: _Stream) -> Iterator[None]:
    for layer in layers:
        layer.forward = functools.partial(_MeasuredLora.apply, layer, stream, norms)  # type: ignore[method-assign]
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


@torch.no_grad()
def logit_norms(scorer: Scorer, spans: Sequence[Span]) -> list[Measured]:
    """Estimates up to a common factor, from one forward pass: the backward pass stops at the logits.

    A token y with the distribution p has the gradient (e_y - p) / temperature there. Most of what sets one reply's norm
    apart from another's is how unlikely its tokens were, and this has all of that.
    """
    found: dict[int, Measured] = {}
    for pack in scorer.packs(spans):
        scores = scorer.score(spans, pack)
        rivals = scores.table[scores.lines].exp_()
        rivals[torch.arange(len(rivals)), [token for member in scores.members for token in spans[member].reply]] = 0
        squares = rivals.sum(-1).square() + rivals.square().sum(-1)  # 1 - p_y would round to 0 for a sure token
        norms = scores.means(squares) / squares.new_tensor(scores.lengths) / scorer.temperature**2
        means = scores.means(scores.logprobs)
        found.update(zip(scores.members, map(Measured, means.tolist(), norms.tolist()), strict=True))
    found = ranks.merge(found)
    return [found[member] for member in range(len(spans))]


def probed_norms(scorer: Scorer, spans: Sequence[Span], probes: int, seed: int) -> list[Measured]:
    """Estimates without bias: for a direction v of random signs, <v, gradient>^2 averages the squared norm."""
    generator = torch.Generator(scorer.model.device).manual_seed(seed)
    means, squares = torch.zeros(len(spans)), torch.zeros(len(spans))
    for _ in range(probes):
        signs = {
            name: torch.empty_like(weight).bernoulli_(0.5, generator=generator) * 2 - 1
            for name, weight in trained_weights(scorer.model).items()
        }
        means, found = slopes(scorer, spans, signs)
        squares += found.square() / probes
    return list(itertools.starmap(Measured, zip(means.tolist(), squares.tolist(), strict=True)))


@torch.no_grad()
def slopes(scorer: Scorer, spans: Sequence[Span], direction: Weights) -> tuple[Tensor, Tensor]:
    """Returns the mean log-probs and their slopes, all from one forward-mode pass over fully shared rows."""
    found: dict[int, list[float]] = {}
    # The fused attention kernels have no forward-mode derivative.
    with forward_ad.dual_level(), sdpa_kernel(SDPBackend.MATH), _moving(scorer.model, direction):
        for pack in scorer.packs(spans):
            try:
                scores = scorer.score(spans, pack)
            except NotImplementedError as error:
                raise UserError(
                    f"This model has no forward-mode derivative ({error}), which `lola` and probes need. "
                    "Use `align`, or `reply` with foresight.norms=exact."
                ) from error
            mean, slope = forward_ad.unpack_dual(scores.means(scores.logprobs))
            assert slope is not None
            found.update(zip(scores.members, torch.stack([mean, slope], 1).tolist(), strict=True))
    found = ranks.merge(found)
    both = torch.tensor([found[member] for member in range(len(spans))]).reshape(-1, 2)
    return both[:, 0], both[:, 1]


@contextmanager
def _moving(model: Any, direction: Weights) -> Iterator[None]:
    """Replaces each trained weight by a dual number. Tied weights stay tied."""
    duals = {weight: forward_ad.make_dual(weight, direction[name]) for name, weight in trained_weights(model).items()}
    slots = [
        (module, name, weight)
        for module in model.modules()
        for name, weight in module.named_parameters(recurse=False)
        if weight in duals
    ]
    try:
        for module, name, weight in slots:
            module._parameters[name] = duals[weight]
        yield
    finally:
        for module, name, weight in slots:
            module._parameters[name] = weight
