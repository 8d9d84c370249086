"""Sampling on Ray workers.

The games stay in this process and a worker holds only caches, so Ray can simply ask a new worker what a dead one
was asked. Each reply has its own seed, so the answer is the same.
"""

import functools
import gc
import itertools
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware.devices import pick_device
from foresight.hardware.machine import Place, are_apart, place_of
from foresight.models.loading import Policy, holds_a_model
from foresight.models.sampling import Request, Sampler
from foresight.models.source import is_adapter
from foresight.models.weights import Weights
from foresight.rollout.engines.base import Drawn, Engine, OutsideSampler
from foresight.rollout.engines.cluster import RETRIES, Parcel, connect, pack_files, unpack_files, worker_shape
from foresight.rollout.engines.vllm_hosts import free_gpu

Opener = Callable[[Policy, RuntimeSettings, int], Engine]

_LARGEST_PARCEL = 2**31  # bytes. A larger model folder must be at the same path on every worker
_NUMBERS = itertools.count()
_IN_USE: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()  # engines and samplers
_POOLS: "weakref.WeakSet[Pool]" = weakref.WeakSet()


@dataclass(frozen=True)
class _Cargo:
    """What a worker needs to open an engine."""

    policy: Policy
    runtime: RuntimeSettings
    context: int
    open_engine: Opener
    base: Parcel
    checkpoint: Parcel

    def open(self, folder: Path) -> Engine:
        base, checkpoint = self.policy.base, self.policy.checkpoint
        if self.base:
            base = replace(base, location=str(folder / "base" / Path(base.location).name))
            unpack_files(self.base, Path(base.location))
        if self.checkpoint:
            unpack_files(self.checkpoint, checkpoint := folder / "checkpoint")
        return self.open_engine(Policy(base, checkpoint), self.runtime, self.context)


@dataclass(frozen=True)
class _Version:
    """One sampler. `cargo` and `weights` are Ray's references, which a worker fetches once."""

    engine: int
    number: int
    cargo: Any
    weights: Any
    stop_ids: Collection[int]
    temperature: float


class RolloutWorker:
    """A Ray actor that opens engines and samplers as it is asked for them."""

    def __init__(self) -> None:
        self._engines: dict[int, tuple[Engine, tempfile.TemporaryDirectory[str]]] = {}
        self._samplers: dict[int, Sampler] = {}

    def draw(self, version: _Version, asked: list[Request], left: list[str], live: set[int]) -> tuple[list[Drawn], str]:
        """Sample a reply for each request, and return the replies with the precision that they were drawn in.

        `left` names the seats whose games are over. Engines and samplers that are not `live` are dropped.
        """
        self._samplers = {number: sampler for number, sampler in self._samplers.items() if number in live}
        self._engines = {number: engine for number, engine in self._engines.items() if number in live}
        sampler = self._sampler(version)
        for seat in left:
            sampler.forget(seat)
        return [(sample.ids, sample.logprobs) for sample in sampler.sample(asked)], sampler.precision

    def place(self, runtime: RuntimeSettings) -> Place:
        """Return where the worker computes."""
        return place_of(pick_device(runtime))

    def rest(self) -> None:
        """Leave the worker's GPU to the trainer."""
        for engine, _ in self._engines.values():
            engine.rest()

    def clear(self) -> None:
        """Drop every model and cache. What is asked for again is opened again."""
        if self._engines:
            self._engines, self._samplers = {}, {}
            free_gpu()
            gc.collect()
            torch.cuda.empty_cache()

    def _sampler(self, version: _Version) -> Sampler:
        import ray

        if version.engine not in self._engines:
            folder = tempfile.TemporaryDirectory(prefix="foresight-worker-")
            self._engines[version.engine] = ray.get(version.cargo).open(Path(folder.name)), folder
        if version.number not in self._samplers:
            engine, weights = self._engines[version.engine][0], ray.get(version.weights)
            self._samplers[version.number] = engine.sampler(weights, version.stop_ids, version.temperature)
        return self._samplers[version.number]


class Pool:
    """The Ray workers of one run. Ray restarts any that dies."""

    def __init__(self, runtime: RuntimeSettings) -> None:
        self.ray, (count, resources) = connect(), worker_shape(runtime)
        kind = self.ray.remote(max_restarts=-1, max_task_retries=RETRIES, **resources)(RolloutWorker)
        self.workers = [kind.remote() for _ in range(count)]
        _POOLS.add(self)

    def results(self, calls: Sequence[Any]) -> list[Any]:
        """Wait for the calls and return their results. A worker that keeps dying raises a UserError."""
        try:
            return self.ray.get(list(calls))
        except UserError as error:
            raise UserError(f"On a Ray worker: {error.cause}") from error  # type: ignore[attr-defined]
        except self.ray.exceptions.RayActorError as error:
            raise UserError(
                f"A Ray worker died {RETRIES + 1} times over the same turns, perhaps for lack of memory: {error}\n"
                "Resume with fewer runtime.parallel_games."
            ) from error


@functools.lru_cache(maxsize=1)
def pool_for(runtime: RuntimeSettings) -> Pool:
    """Return the pool of workers, which all of a run's models share."""
    return Pool(runtime)


def clear_workers() -> None:
    """Make the workers, if any have been started, give up their models."""
    for pool in _POOLS:
        pool.results([worker.clear.remote() for worker in pool.workers])


def _parcel(folder: Path | None) -> Parcel:
    files = [file for file in folder.glob("[!.]*") if file.is_file()] if folder and folder.is_dir() else []
    small = folder and (is_adapter(folder) or sum(file.stat().st_size for file in files) <= _LARGEST_PARCEL)
    return pack_files(folder, files) if folder and small else {}


class RayEngine(Engine):
    """Spreads the seats over Ray workers, each of which opens an engine of its own."""

    def __init__(self, policy: Policy, runtime: RuntimeSettings, context: int, open_engine: Opener) -> None:
        self._policy, self._runtime, self._context, self._open = policy, runtime, context, open_engine
        self._number = next(_NUMBERS)
        _IN_USE[self._number] = self

    @functools.cached_property
    def _cargo(self) -> Any:
        policy, runtime = self._policy, self._runtime.model_copy(update={"workers": None, "deepspeed": None})
        if holds_a_model():  # a worker may share the trainer's card, and cannot see that
            runtime = runtime.model_copy(update={"vllm_memory": runtime.vllm_share(alone=False)})
        parcels = _parcel(Path(policy.base.location)), _parcel(policy.checkpoint)
        return connect().put(_Cargo(policy, runtime, self._context, self._open, *parcels))

    def sampler(self, weights: Weights, stop_ids: Collection[int], temperature: float) -> Sampler:
        # These are copies, since a view, such as one of DeepSpeed's flat buffer, is pickled with all that it views.
        shipped = connect().put({name: weight.to("cpu", copy=True) for name, weight in weights.items()})
        version = _Version(self._number, next(_NUMBERS), self._cargo, shipped, stop_ids, temperature)
        return _RaySampler(self, pool_for(self._runtime), version)

    def is_apart_from(self, trainers: Sequence[Place]) -> bool:
        pool = pool_for(self._runtime)
        return are_apart(trainers, pool.results([worker.place.remote(self._runtime) for worker in pool.workers]))

    def rest(self) -> None:
        pool = pool_for(self._runtime)
        pool.results([worker.rest.remote() for worker in pool.workers])


class _RaySampler(OutsideSampler):
    """A seat stays with one worker, which has its keys and values."""

    def __init__(self, engine: RayEngine, pool: Pool, version: _Version) -> None:
        super().__init__(version.stop_ids, version.temperature, precision="")  # the workers say, as they reply
        self._engine, self._pool, self._version = engine, pool, version  # the engine stays in use while this is
        self._homes: dict[str, int] = {}
        self._left: list[list[str]] = [[] for _ in pool.workers]
        _IN_USE[version.number] = self

    def forget(self, seat: str) -> None:
        if seat in self._homes:
            self._left[self._homes.pop(seat)].append(seat)

    def _draw(self, requests: Sequence[Request]) -> list[Drawn]:
        batches, calls = self._by_worker(requests), []
        for home, batch in batches.items():
            calls.append(self._pool.workers[home].draw.remote(self._version, batch, self._left[home], set(_IN_USE)))
            self._left[home] = []
        drawn: dict[str, Drawn] = {}
        for batch, (replies, precision) in zip(batches.values(), self._pool.results(calls), strict=True):
            self.precision = precision
            drawn.update(zip((request.seat for request in batch), replies, strict=True))
        return [drawn[request.seat] for request in requests]

    def _by_worker(self, requests: Sequence[Request]) -> dict[int, list[Request]]:
        load = Counter(self._homes[request.seat] for request in requests if request.seat in self._homes)
        batches: dict[int, list[Request]] = {}
        for request in requests:
            if request.seat not in self._homes:
                self._homes[request.seat] = min(range(len(self._left)), key=load.__getitem__)
                load[self._homes[request.seat]] += 1
            batches.setdefault(self._homes[request.seat], []).append(request)
        return batches
