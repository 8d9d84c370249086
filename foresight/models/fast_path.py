"""Decide whether a model gets the fast paths, by trying them on it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from random import Random
from textwrap import shorten
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from foresight.models import packing
from foresight.models.attention import IMPLEMENTATION, PackLayout, stream_logits
from foresight.models.cache import Decode, Prefill, Workspace
from foresight.runtime import notice_once

_SHARED, _LENGTH = 3, 7  # the probe's two rows begin with the same tokens, and then part
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.1}  # as a share of the logits' spread
_LAYER_TYPES = {"full_attention", "sliding_attention"}  # others carry a state, or differ only far beyond the probe


def try_fast_paths(model: Any) -> None:
    """Give a stock model our attention, if packed rows and the sampler's cache then give the log-probs that it gave."""
    config = model.config.get_text_config()
    stock = config._attn_implementation
    try:
        _switch_and_check(model)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # noqa: BLE001 (a model that was not written for this can fail in any way)
        config._attn_implementation = stock
        reason = shorten(f"{type(error).__name__}: {error}", 120)
        notice_once(f"This {config.model_type} model has no fast path, and takes the plain, slower one ({reason}).")


class MisfitError(Exception):
    """The fast paths run on the model, but would not compute what it does."""


@torch.no_grad()
def _switch_and_check(model: Any) -> None:
    config = model.config.get_text_config()
    if others := set(getattr(config, "layer_types", None) or ()) - _LAYER_TYPES:
        raise MisfitError(f"it has {min(others)} layers")
    ids = Random(0).sample(range(config.vocab_size // 2), 2 * _LENGTH - _SHARED)
    rows = sorted([ids[:_LENGTH], ids[:_SHARED] + ids[_LENGTH:]])
    truth = model(input_ids=torch.tensor(rows, device=model.device), use_cache=False).logits
    config._attn_implementation = IMPLEMENTATION
    errors = [_error(_packed(model, rows), truth), _error(_decoded(model, rows), truth[:, -1])]
    if not all(error <= _TOLERANCE[model.dtype] for error in errors):
        raise MisfitError(f"our attention moves its logits by {max(errors):.2g} of their spread")


def _packed(model: Any, rows: list[list[int]]) -> Tensor:
    (pack,) = packing.pack(rows, 2 * _LENGTH, packing.share_prefixes)
    places = [place for row in pack.rows for place in row.places]
    with _tokens_read(model) as read:
        logits = stream_logits(model, pack.ids, pack.positions, PackLayout(pack, model.device), places)
    if any(counts != [len(pack.ids)] for counts in read.values()):  # as FoPO's norms and the sampler's copy assume
        raise MisfitError("not every linear layer reads each token once")
    return logits.unflatten(0, (len(rows), _LENGTH))


def _decoded(model: Any, rows: list[list[int]]) -> Tensor:
    """Returns the logits after each row's last token, which is read by a decoding step."""
    (pack,) = packing.pack([row[:-1] for row in rows], 2 * _LENGTH, packing.share_prefixes)
    cache, positions = Workspace(model).lend(len(rows), _LENGTH), [_LENGTH - 1] * len(rows)
    stream_logits(model, pack.ids, pack.positions, Prefill(pack.rows, [0] * len(rows), cache), [0])
    return stream_logits(model, [row[-1] for row in rows], positions, Decode(cache, positions), [*range(len(rows))])


@contextmanager
def _tokens_read(model: Any) -> Iterator[dict[nn.Module, list[int]]]:
    """Yields how many tokens each of the decoder's linear layers is given in each call."""
    layers = [layer for layer in model.get_decoder().modules() if isinstance(layer, nn.Linear | Conv1D)]
    read: dict[nn.Module, list[int]] = {layer: [] for layer in layers}

    def count(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        read[layer].append(inputs[0].shape[:-1].numel())

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(count))
        yield read


def _error(ours: Tensor, truth: Tensor) -> float:
    return float((ours.float() - truth.float()).std(-1).mean() / truth.float().std(-1).mean())
