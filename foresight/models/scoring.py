"""Log-probs of given replies, a pack at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from foresight.models import packing
from foresight.models.attention import Layout, PackLayout, stream_inputs, stream_logits, takes_layouts
from foresight.models.legal import restrict
from foresight.models.roles import activate, copies_of
from foresight.runtime import progress_bar, ranks

_SLACK = 1.15  # rows do not fill a pack to the brim
_LINES_AT_ONCE = 16  # of the table, which then stay in the processor's cache


@dataclass(frozen=True)
class Span:
    """Marks the reply `row[start:end]`, which is read after all that comes before it in the row."""

    row: list[int]
    start: int
    end: int
    allowed: Sequence[Sequence[int]] | None = None  # for each token, if it was drawn from these alone
    role: str = ""  # whose weights read it, where each role has its own

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def reply(self) -> list[int]:
        """Return the reply's ids."""
        return self.row[self.start : self.end]


@dataclass(frozen=True)
class Scores:
    """Holds the log-probs of some spans' tokens, end to end."""

    members: list[int]  # which spans
    lengths: list[int]
    logprobs: Tensor
    table: Tensor  # log-probs over the vocabulary, once for each distinct context
    lines: Tensor  # each token's line of the table

    def entropy(self) -> Tensor:
        """Return the entropy of the distribution at each token."""
        parts = self.table.split(_LINES_AT_ONCE) if self.table.is_cpu else [self.table]
        return -torch.cat([(part.exp() * part).sum(-1) for part in parts])[self.lines]

    @cached_property
    def owners(self) -> Tensor:
        """Return each token's span, counted within `members`."""
        return torch.repeat_interleave(torch.tensor(self.lengths)).to(self.logprobs.device)

    def sums(self, values: Tensor) -> Tensor:
        """Return per-token values added up by span."""
        return values.new_zeros(len(self.members)).index_add(0, self.owners, values)

    def means(self, values: Tensor) -> Tensor:
        """Return per-token values averaged by span."""
        return self.sums(values) / values.new_tensor(self.lengths)


@dataclass(frozen=True)
class Scorer:
    """Computes a model's log-probs of given replies, at one temperature."""

    model: Any
    temperature: float
    budget: int  # tokens in one forward pass

    def packs(self, spans: Sequence[Span], apart: bool = False) -> Iterator[packing.Pack]:
        """Return this process's packs. `apart` gives each span its own row, for one gradient per span."""
        inputs = [span.row[: span.end - 1] for span in spans]  # the last token predicts nothing
        return self._role_packs(spans, inputs, packing.share_nothing if apart else self._sharing)

    def by_role(self, spans: Sequence[Span]) -> dict[str, list[int]]:
        """Return the spans' indices by the role whose weights read them, which is "" where all roles share those."""
        apart, found = bool(copies_of(self.model)), dict[str, list[int]]()
        for index, span in enumerate(spans):
            found.setdefault(span.role if apart else "", []).append(index)
        return found

    def _role_packs(
        self, spans: Sequence[Span], inputs: Sequence[list[int]], sharing: packing.Sharing
    ) -> Iterator[packing.Pack]:
        """Each pack is one role's, whose weights are active until the next pack is asked for."""
        for role, indices in self.by_role(spans).items():
            activate(self.model, role)
            for pack in self._own_packs([inputs[index] for index in indices], sharing):
                yield replace(pack, members={indices[member]: row for member, row in pack.members.items()})

    def _own_packs(self, inputs: Sequence[list[int]], sharing: packing.Sharing) -> Iterator[packing.Pack]:
        """Every process gets equally many, because under DeepSpeed a pass waits for them all."""
        packs, processes = packing.pack(inputs, self.budget, sharing), ranks.count()
        if processes == 1 or not inputs:
            return packs
        sizes = [len(pack.ids) for pack in packs]
        even = math.ceil(_SLACK * sum(sizes) / (math.ceil(len(sizes) / processes) * processes))
        shared = list(packing.pack(inputs, min(self.budget, even), sharing))
        spare = replace(min(shared, key=lambda pack: len(pack.ids)), spare=True)
        return iter([*shared, *[spare] * (-len(shared) % processes)][ranks.rank() :: processes])

    @property
    def _sharing(self) -> packing.Sharing:
        return packing.share_prefixes if takes_layouts(self.model) else packing.share_rows

    def score(self, spans: Sequence[Span], pack: packing.Pack, layout: Layout | None = None) -> Scores:
        """Run one pack, by default in its own layout, and return the scores of the spans in it."""
        chosen = [spans[member] for member in pack.members]
        places = [
            place
            for span, row in zip(chosen, pack.members.values(), strict=True)
            for place in pack.rows[row].places[span.start - 1 : span.end - 1]
        ]
        allowed = [tuple(ids) for span in chosen for ids in span.allowed or [()] * len(span)]
        draws = list(zip(places, allowed, strict=True))
        distinct = {draw: i for i, draw in enumerate(dict.fromkeys(draws))}
        logits = self._logits(pack, [place for place, _ in distinct], layout).float()
        logits = logits if self.temperature == 1 else logits / self.temperature
        table = restrict(logits, [ids for _, ids in distinct]).log_softmax(-1)
        lines = torch.tensor([distinct[draw] for draw in draws], device=table.device)
        targets = torch.tensor([token for span in chosen for token in span.reply], device=table.device)
        return Scores(list(pack.members), [*map(len, chosen)], table[lines, targets], table, lines)

    def _logits(self, pack: packing.Pack, places: list[int], layout: Layout | None) -> Tensor:
        if takes_layouts(self.model):
            layout = layout or PackLayout(pack, self.model.device)
            return stream_logits(self.model, pack.ids, pack.positions, layout, places)
        ids, real = self._padded(pack)
        logits = self.model(input_ids=ids, attention_mask=real, use_cache=False).logits
        return logits.flatten(0, 1)[real.flatten().nonzero()[places, 0]]

    def _padded(self, pack: packing.Pack) -> tuple[Tensor, Tensor]:
        rows = torch.tensor(pack.ids, device=self.model.device).split([row.own for row in pack.rows])
        real = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        return pad_sequence(list(rows), batch_first=True), real

    def _hidden(self, pack: packing.Pack) -> Tensor:
        """The last layer's state at each place of the stream."""
        body = (self.model.get_base_model() if isinstance(self.model, PeftModel) else self.model).base_model
        if takes_layouts(self.model):
            layout = PackLayout(pack, self.model.device)
            return body(**stream_inputs(self.model, pack.ids, pack.positions, layout))[0][0]
        ids, real = self._padded(pack)
        return body(input_ids=ids, attention_mask=real, use_cache=False)[0][real.bool()]

    @torch.no_grad()
    def features(self, spans: Sequence[Span]) -> Tensor:
        """Return the model's state before each reply and its mean state over it, as [spans, 2, width]."""
        found: dict[int, Tensor] = {}
        for pack in self._role_packs(spans, [span.row[: span.end] for span in spans], self._sharing):
            hidden = self._hidden(pack).float().cpu()
            for member, row in pack.members.items():
                states = hidden[pack.rows[row].places[spans[member].start - 1 : spans[member].end]]
                found[member] = torch.stack([states[0], states[1:].mean(0)])
        found = ranks.merge(found)
        return torch.stack([found[member] for member in range(len(spans))])

    @torch.no_grad()
    def logprobs(self, spans: Sequence[Span], progress: str | None = None) -> list[Tensor]:
        """Return each span's token log-probs, without gradients. `progress` is the title of a bar, if any."""
        found: dict[int, Tensor] = {}
        with progress_bar(progress, len(spans), "turn") as bar:
            for pack in self.packs(spans):
                scores = self.score(spans, pack)
                # These are copies, since a view would go to the other processes with its whole pack.
                parts = [part.clone() for part in scores.logprobs.cpu().split(scores.lengths)]
                found.update(zip(scores.members, parts, strict=True))
                bar.update(min(len(scores.members) * ranks.count(), len(spans) - bar.n))
        found = ranks.merge(found)
        return [found[member] for member in range(len(spans))]
