"""Sampling that returns token ids with their log-probs. Temperature is all there is: no top-k or top-p."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from foresight.models import packing
from foresight.models.architecture import position_limit
from foresight.models.attention import stream_logits, takes_layouts
from foresight.models.cache import Decode, Prefill, Workspace
from foresight.models.inference import inference_copy
from foresight.models.legal import OneOf, ReplyConstraint, restrict
from foresight.models.loading import precision_of


@dataclass(frozen=True)
class Request:
    """Asks for one reply of at most `limit` tokens to a seat's prompt."""

    seat: str
    prompt: list[int]
    limit: int
    seed: int
    constraint: ReplyConstraint | OneOf | None = None  # keeps the reply legal
    drawn: int = 0  # how many of the prompt's last tokens were drawn with this seed already
    watch: "Callable[[Completion], None] | None" = None  # is shown each token, and may end the sample


@dataclass
class Completion:
    """Holds the tokens that have been drawn for a request, with their log-probs."""

    request: Request
    rng: Random  # its own, so that a reply does not depend on what else is in the batch
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    allowed: list[list[int]] = field(default_factory=list)
    done: bool = False

    @property
    def read(self) -> int:
        """Return how many tokens the model has read, which is all but the newest."""
        return len(self.request.prompt) + len(self.ids) - 1


class Sampler(ABC):
    """Draws replies from a policy at one temperature, up to a stop token or the request's limit."""

    slots = 0  # how many threads may call `sample` at once, if a server draws the replies

    def __init__(self, stop_ids: Collection[int], temperature: float, precision: str) -> None:
        self.stop_ids = stop_ids
        self.temperature = temperature
        self.precision = precision

    @torch.no_grad()
    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        """Return a finished completion for each request, in the same order."""
        samples = [Completion(request, Random(request.seed)) for request in requests]
        for sample in samples:
            for _ in range(sample.request.drawn):
                sample.rng.random()
        self._complete(samples)
        return samples

    def forget(self, seat: str) -> None:  # noqa: B027 (only a sampler with a cache has anything to forget)
        """Drop what is kept for a seat that will not be asked again."""

    @abstractmethod
    def _complete(self, samples: list[Completion]) -> None: ...

    def _append(self, sample: Completion, token: int, logprob: float) -> None:
        if constraint := sample.request.constraint:
            sample.allowed.append(list(constraint.allowed))
            constraint.take(token)
        sample.ids.append(token)
        sample.logprobs.append(logprob)
        sample.done = token in self.stop_ids or len(sample.ids) == sample.request.limit
        if sample.request.watch:
            sample.request.watch(sample)


class _ModelSampler(Sampler):
    def __init__(self, model: Any, stop_ids: Collection[int], temperature: float) -> None:
        super().__init__(stop_ids, temperature, precision_of(model))
        self.model = model
        self._tables = torch.empty(2, 0, 0)  # scratch for `_extend`, since fresh memory costs more than its arithmetic

    def _extend(self, samples: Sequence[Completion], logits: Tensor) -> None:
        """Draws each sample's next token. Temperature 0 takes the likeliest."""
        allowed = [sample.request.constraint.allowed if sample.request.constraint else None for sample in samples]
        if len(logits) > self._tables.shape[1]:
            self._tables = logits.new_empty(2, *logits.shape, dtype=torch.float32)
        scaled, table = self._tables[:, : len(logits)]
        torch.log_softmax(restrict(scaled.copy_(logits).div_(self.temperature or 1), allowed), -1, out=table)
        if self.temperature:
            cumulative = torch.exp(table, out=scaled).cumsum_(-1)
            chances = table.new_tensor([[1 - sample.rng.random()] for sample in samples])
            tokens = torch.searchsorted(cumulative, chances * cumulative[:, -1:])
        else:
            tokens = table.argmax(-1, keepdim=True)
        picks = zip(tokens[:, 0].tolist(), table.gather(1, tokens)[:, 0].tolist(), strict=True)
        for sample, (token, logprob) in zip(samples, picks, strict=True):
            self._append(sample, token, logprob)


class PlainSampler(_ModelSampler):
    """Samples any causal model through transformers' `generate`, which reads each prompt from its start."""

    def _complete(self, samples: list[Completion]) -> None:
        requests = [sample.request for sample in samples]
        reach = max(len(r.prompt) for r in requests) + max(r.limit for r in requests)
        if reach <= (position_limit(self.model.config) or reach):
            self._generate(samples)
            return
        # A finished row runs on with the others, and must not take the batch past the model's last position.
        for limit in sorted({request.limit for request in requests}):
            self._generate([sample for sample in samples if sample.request.limit == limit])

    def _generate(self, samples: list[Completion]) -> None:
        stop = min(self.stop_ids)

        def choose(_: Tensor, logits: Tensor) -> Tensor:
            live = [i for i, sample in enumerate(samples) if not sample.done]
            picks = [stop] * len(samples)
            if live:
                self._extend([samples[i] for i in live], logits[live])
            for i in live:
                picks[i] = stop if samples[i].done else samples[i].ids[-1]
            return torch.nn.functional.one_hot(torch.tensor(picks), logits.shape[-1]).to(logits)

        prompts = [torch.tensor(sample.request.prompt, device=self.model.device) for sample in samples]
        limit = max(sample.request.limit for sample in samples)
        inner = self.model.get_base_model() if isinstance(self.model, PeftModel) else self.model
        # The makers' top-k, top-p and penalties would be merged in. They come back, to be saved with the model.
        makers, inner.generation_config = inner.generation_config, GenerationConfig()
        try:
            self.model.generate(
                input_ids=pad_sequence(prompts, batch_first=True, padding_value=stop, padding_side="left"),
                attention_mask=pad_sequence([*map(torch.ones_like, prompts)], batch_first=True, padding_side="left"),
                generation_config=GenerationConfig(max_new_tokens=limit, eos_token_id=stop, pad_token_id=stop),
                logits_processor=[choose],
            )
        finally:
            inner.generation_config = makers


@dataclass
class _Past:
    ids: list[int] = field(default_factory=list)
    chunks: list[Tensor] = field(default_factory=list)  # their keys and values, a turn at a time


class CachingSampler(_ModelSampler):
    """Reads each token once: a seat's keys and values outlive its turn, and new seats share their prefixes."""

    def __init__(self, model: Any, stop_ids: Collection[int], temperature: float, budget: int) -> None:
        super().__init__(model, stop_ids, temperature)
        self._budget = budget
        self._workspace = Workspace(model)
        self._pasts: dict[str, _Past] = {}

    def forget(self, seat: str) -> None:
        """Drop the seat's keys and values."""
        self._pasts.pop(seat, None)

    def _complete(self, samples: list[Completion]) -> None:
        pasts = {sample.request.seat: self._past_of(sample.request) for sample in samples}

        def order(sample: Completion) -> tuple[int, list[int]]:
            """New seats first, beside those they share a prefix with; the others by how much they have to read."""
            prompt, known = sample.request.prompt, len(pasts[sample.request.seat].ids)
            return (len(prompt) - known, []) if known else (0, prompt)

        live = sorted(samples, key=order)
        requests = [sample.request for sample in live]
        cache = self._workspace.lend(len(live), max(len(r.prompt) + r.limit for r in requests))
        known = [len(pasts[request.seat].ids) for request in requests]
        for line, request in enumerate(requests):
            if known[line]:
                torch.cat(pasts[request.seat].chunks, -2, out=cache[line].narrow(-2, 0, known[line]))
        logits = torch.cat(list(self._read_prompts([request.prompt for request in requests], known, cache)))
        while True:
            self._extend(live, logits)
            self._retire(live, cache)
            if not live:
                return
            ids, positions = [sample.ids[-1] for sample in live], [sample.read for sample in live]
            logits = stream_logits(self.model, ids, positions, Decode(cache, positions), list(range(len(live))))

    def _past_of(self, request: Request) -> _Past:
        """What the seat has read, as far as the prompt still agrees with it."""
        past = self._pasts.setdefault(request.seat, _Past())
        agreed = packing.share_prefixes(past.ids, request.prompt[:-1])
        if agreed < len(past.ids):
            past.ids, past.chunks = past.ids[:agreed], [torch.cat(past.chunks, -2)[..., :agreed, :].clone()]
        return past

    def _read_prompts(self, prompts: Sequence[list[int]], known: Sequence[int], cache: Tensor) -> Iterator[Tensor]:
        """Fills the cache a pack at a time, and yields the logits of each reply's first token."""
        line = 0
        while line < len(prompts):
            first, ids, positions, rows = line, list[int](), list[int](), list[packing.Row]()
            while line < len(prompts):
                prompt = prompts[line]
                shared = packing.share_prefixes(prompts[line - 1], prompt[:-1]) if rows and not known[line] else 0
                own = prompt[known[line] + shared :]
                if rows and len(ids) + len(own) > self._budget:
                    break
                places = [*(rows[-1].places[:shared] if shared else []), *range(len(ids), len(ids) + len(own))]
                rows.append(packing.Row(places, len(own)))
                ids += own
                positions += range(len(prompt) - len(own), len(prompt))
                line += 1
            layout = Prefill(rows, known[first:line], cache[first:line])
            yield stream_logits(self.model, ids, positions, layout, [row.places[-1] for row in rows])

    def _retire(self, live: list[Completion], cache: Tensor) -> None:
        """Stores the finished seats' pasts, and closes the gaps so that the live lines stay contiguous."""
        for i in reversed(range(len(live))):
            sample = live[i]
            if not sample.done:
                continue
            past = self._pasts[sample.request.seat]
            past.chunks.append(cache[i, ..., len(past.ids) : sample.read, :].clone())
            past.ids = sample.request.prompt + sample.ids[:-1]
            last = live.pop()
            if last is not sample:
                cache[i, ..., : last.read, :] = cache[len(live), ..., : last.read, :]
                live[i] = last


def make_sampler(model: Any, stop_ids: Collection[int], temperature: float, budget: int) -> Sampler:
    """Return the fastest sampler that the model allows. `budget` is the most tokens in one forward pass."""
    if takes_layouts(model):
        return CachingSampler(inference_copy(model), stop_ids, temperature, budget)
    return PlainSampler(model.eval(), stop_ids, temperature)
