"""Samples replies for many clients. Those who ask while the model is busy are answered in one batch."""

import asyncio
import itertools
import queue
import threading
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field

from foresight.models.sampling import Completion, Request, Sampler
from foresight.runtime import log
from foresight.web.guards import Refusal

_SEATS = itertools.count()


@dataclass
class Generation:
    """One client's reply, whose tokens pass from the model's thread to the server's event loop."""

    sampler: Sampler
    prompt: list[int]
    limit: int
    temperature: float
    seed: int
    output: asyncio.Queue[int | Refusal | None] = field(default_factory=asyncio.Queue)  # None marks the end
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    dropped: bool = False

    def watch(self, sample: Completion) -> None:
        """Pass on the sample's newest token, and end the sample if nobody reads it any more."""
        self.send(sample.ids[-1])
        sample.done |= self.dropped
        if sample.done:
            self.send(None)

    def send(self, item: int | Refusal | None) -> None:
        """Hand a token, a failure or the end to the reader, from any thread."""
        if not self.dropped:
            self.loop.call_soon_threadsafe(self.output.put_nowait, item)


class Batcher:
    """A batcher runs the model in a thread of its own, on up to `batch_size` generations at a time."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size, self._waiting = batch_size, queue.SimpleQueue[Generation]()
        threading.Thread(target=self._work, daemon=True).start()

    async def tokens(self, generation: Generation, client_left: Callable[[], Awaitable[bool]]) -> AsyncGenerator[int]:
        """Yield tokens as they are sampled. Sampling stops once this is closed, or the client has left."""
        self._waiting.put(generation)
        try:
            while (token := await generation.output.get()) is not None and not await client_left():
                if isinstance(token, Refusal):
                    raise token
                yield token
        finally:
            generation.dropped = True

    def _work(self) -> None:
        while True:
            generations = [self._waiting.get()]
            while len(generations) < self._batch_size and not self._waiting.empty():
                generations.append(self._waiting.get())
            batches = defaultdict(list)
            for generation in generations:
                batches[generation.sampler, generation.temperature].append(generation)
            for (sampler, temperature), batch in batches.items():
                sampler.temperature = temperature
                _sample(sampler, batch)


def _sample(sampler: Sampler, batch: list[Generation]) -> None:
    requests = [Request(str(next(_SEATS)), g.prompt, g.limit, g.seed, watch=g.watch) for g in batch]
    try:
        sampler.sample(requests)
    except Exception:  # noqa: BLE001 (the next batch may well fit)
        log.exception("A batch of %d replies failed.", len(batch))
        for generation in batch:
            generation.send(Refusal(500, "The model failed. The server's terminal says why."))
    for request in requests:
        sampler.forget(request.seat)
