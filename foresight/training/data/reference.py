"""The reference policy is read once, before training, so it cannot move and needs no memory afterwards."""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from foresight.io import atomic, chunks
from foresight.models.scoring import Scorer, Span
from foresight.runtime import ranks

_CHUNK = 4096  # turns that are in memory at a time


def reference_logprobs(spans: Iterable[Span], load_scorer: Callable[[], Scorer], work: Path) -> list[Tensor]:
    """Returns the reference's log-probs of the spans, which are kept in `work` for a run that resumes."""
    path = work / "reference.safetensors"
    logprobs = ranks.from_first(lambda: load_file(path)["logprobs"] if path.exists() else None)
    if logprobs is not None:
        return list(logprobs.split([len(span) for span in spans]))
    scorer, lengths, parts = load_scorer(), list[int](), []
    for chunk in chunks(spans, _CHUNK):
        lengths += map(len, chunk)
        parts.append(torch.cat(scorer.logprobs(chunk, "reference")))
    logprobs = torch.cat(parts)
    with atomic(path) as scratch:
        save_file({"logprobs": logprobs}, scratch)
    return list(logprobs.split(lengths))
