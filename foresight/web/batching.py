"""Replies for many clients. Those who ask while the model is busy are answered together."""

import itertools
import queue
import threading
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field

from foresight.models.sampling import Completion, Request, Sampler
from foresight.runtime.progress import log
from foresight.web.server import Refusal

_SEATS = itertools.count()


@dataclass
class Order:
    sampler: Sampler
    prompt: list[int]
    limit: int
    temperature: float
    seed: int
    news: queue.SimpleQueue[int | Refusal | None] = field(default_factory=queue.SimpleQueue)
    dropped: bool = False

    def watch(self, sample: Completion) -> None:
        self.news.put(sample.ids[-1])
        sample.done |= self.dropped
        if sample.done:
            self.news.put(None)


class Batcher:
    def __init__(self, at_once: int) -> None:
        self._at_once, self._waiting = at_once, queue.SimpleQueue[Order]()
        threading.Thread(target=self._work, daemon=True).start()

    def tokens(self, order: Order) -> Generator[int, None, None]:
        """As they are drawn. Closing this stops the drawing."""
        self._waiting.put(order)
        try:
            while (token := order.news.get()) is not None:
                if isinstance(token, Refusal):
                    raise token
                yield token
        finally:
            order.dropped = True

    def _work(self) -> None:
        while True:
            orders = [self._waiting.get()]
            while len(orders) < self._at_once and not self._waiting.empty():
                orders.append(self._waiting.get())
            batches = defaultdict(list)
            for order in orders:
                batches[order.sampler, order.temperature].append(order)
            for (sampler, temperature), batch in batches.items():
                sampler.temperature = temperature
                _answer(sampler, batch)


def _answer(sampler: Sampler, orders: list[Order]) -> None:
    requests = [Request(str(next(_SEATS)), o.prompt, o.limit, o.seed, watch=o.watch) for o in orders]
    try:
        sampler.sample(requests)
    except Exception:  # noqa: BLE001 (the next batch may well fit)
        log.exception("A batch of %d replies failed.", len(orders))
        for order in orders:
            order.news.put(Refusal(500, "The model failed. The server's terminal says why."))
    for request in requests:
        sampler.forget(request.seat)
