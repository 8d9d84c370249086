"""For each span, the squared norm of the gradient of its mean log-prob, over the trained weights."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

from foresight.errors import UserError
from foresight.models.attention import takes_layouts
from foresight.models.scoring import Scorer, Span
from foresight.progress import notice_once


@dataclass(frozen=True)
class Measured:
    mean_logprob: float
    squared_norm: float


def trained_weights(model: Any) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def exact_norms(scorer: Scorer, spans: Sequence[Span]) -> list[Measured]:
    layers = _trained_linear_layers(scorer.model)
    if layers is None:
        notice_once("Exact norms take one backward pass per turn on this model; foresight.norms=probes is faster.")
        return [_by_autograd(scorer, span) for span in spans]
    found = {}
    for pack in scorer.packs(spans, apart=True):
        # Rows do not meet, so one backward pass carries each row's own gradient past every layer.
        norms = torch.zeros(len(pack.rows), device=scorer.model.device, requires_grad=True)
        with _tapped(layers, norms, [row.own for row in pack.rows]):
            scores = scorer.score(spans, pack)
            means = scores.means(scores.logprobs)
            (squares,) = torch.autograd.grad(means.sum(), norms)
        found.update(zip(scores.members, map(Measured, means.tolist(), squares.tolist()), strict=True))
    return [found[member] for member in range(len(spans))]


def _trained_linear_layers(model: Any) -> list[nn.Linear] | None:
    """None unless these layers hold all trained weights, and see a pack's tokens in its order."""
    layers = [layer for layer in model.modules() if type(layer) is nn.Linear and layer.weight.requires_grad]
    head = set(model.get_output_embeddings().modules())
    complete = len(layers) == len(trained_weights(model)) and head.isdisjoint(layers)
    return layers if complete and takes_layouts(model) else None


def _by_autograd(scorer: Scorer, span: Span) -> Measured:
    mean = scorer.score([span], next(scorer.packs([span]))).logprobs.mean()
    gradients = torch.autograd.grad(mean, list(trained_weights(scorer.model).values()), materialize_grads=True)
    return Measured(mean.item(), float(torch.nn.utils.get_total_norm(gradients)) ** 2)


class _Tap(torch.autograd.Function):
    """Passes a linear layer's output on. As the "gradient" of `norms` it gives each row's squared norm of
    the layer's weight gradient, and autograd then adds those up over the layers."""

    @staticmethod
    def forward(context: Any, output: Tensor, layer_input: Tensor, norms: Tensor, lengths: list[int]) -> Tensor:
        context.save_for_backward(layer_input)
        context.lengths = lengths
        return output.view_as(output)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor, None]:
        (gradient,), (layer_input,) = gradients, context.saved_tensors
        rows = zip(gradient[0].split(context.lengths), layer_input[0].split(context.lengths), strict=True)
        return gradient, None, torch.stack([g.T @ x for g, x in rows]).float().square().sum((1, 2)), None


@contextmanager
def _tapped(layers: Sequence[nn.Linear], norms: Tensor, lengths: list[int]) -> Iterator[None]:
    def tap(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return _Tap.apply(output, inputs[0].detach(), norms, lengths)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(tap))
        yield


@torch.no_grad()
def probed_norms(scorer: Scorer, spans: Sequence[Span], probes: int, seed: int) -> list[Measured]:
    """Unbiased: for a direction v of random signs, the expected square of <v, gradient> is the squared norm.

    Forward-mode differentiation gives that slope for all spans at once, on fully shared rows.
    """
    generator = torch.Generator(scorer.model.device).manual_seed(seed)
    means, squares = torch.zeros(len(spans)), torch.zeros(len(spans))
    for _ in range(probes):
        # The fused attention kernels have no forward-mode derivative.
        with (
            forward_ad.dual_level(),
            sdpa_kernel(SDPBackend.MATH),
            _moving_at_random(scorer.model, generator),
        ):
            for pack in scorer.packs(spans):
                try:
                    scores = scorer.score(spans, pack)
                except NotImplementedError as error:
                    raise UserError(f"Probes cannot run on this model ({error}). Use foresight.norms=exact.") from error
                mean, slope = forward_ad.unpack_dual(scores.means(scores.logprobs))
                assert slope is not None
                means[scores.members] = mean.cpu()
                squares[scores.members] += slope.cpu().square() / probes
    return list(itertools.starmap(Measured, zip(means.tolist(), squares.tolist(), strict=True)))


@contextmanager
def _moving_at_random(model: Any, generator: torch.Generator) -> Iterator[None]:
    """Replaces each trained weight by a dual number whose tangent is random signs. Tied weights stay tied."""
    duals = {
        weight: forward_ad.make_dual(weight, torch.empty_like(weight).bernoulli_(0.5, generator=generator) * 2 - 1)
        for weight in trained_weights(model).values()
    }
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
