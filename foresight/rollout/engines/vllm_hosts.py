"""The two places where vLLM runs: beside the trainer, or as a server."""

import atexit
import gc
import os
import signal
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import openai
import torch
from huggingface_hub import snapshot_download

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.hardware.devices import pick_device, pick_dtype
from foresight.io import Record
from foresight.models.loading import holds_a_model
from foresight.rollout.engines.base import Drawn
from foresight.runtime import PLAN, environment, log, ranks, require, trusts_remote_code

Job = tuple[list[int], Record]  # a prompt, and how to sample after it

KEY_VARIABLE = "VLLM_API_KEY"
_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the limits that vLLM takes
_ADAPTERS_AT_ONCE = 4  # the learner, a snapshot, an exploiter and SFT
_LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_USE_AGENT_STORE")
SERVER_HINT = (
    "Start it as: VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 vllm serve MODEL --host 127.0.0.1 --enable-lora --max-loras 4 "
    "--max-lora-rank 16 --logprobs-mode processed_logprobs"
)


@dataclass(frozen=True)
class Adapter:
    """One version of the LoRA weights, in a folder from which vLLM loads it."""

    number: int
    folder: Path

    @property
    def name(self) -> str:
        """Return the name by which vLLM knows the adapter."""
        return self.folder.name


class Host(ABC):
    """A running vLLM with one base model."""

    slots = 0  # how many threads may call `generate` at once, if several may

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.retired: list[Adapter] = []
        self.users: weakref.WeakSet[object] = weakref.WeakSet()  # engines and samplers

    def starts(self, rank: int) -> bool:
        """Start vLLM for adapters of this rank, and return whether that worked."""
        return True

    def has_rival(self) -> bool:
        """Return whether another host that is in use needs the same GPU memory."""
        return False

    def add(self, adapter: Adapter) -> None:  # noqa: B027 (in this process, a request brings its adapter)
        """Make an adapter ready to be sampled from."""

    @abstractmethod
    def generate(self, jobs: Sequence[Job], adapter: Adapter | None) -> list[Drawn]:
        """Sample a reply for each job, with the adapter or else with the base model."""

    def rest(self) -> None:  # noqa: B027 (a server has a GPU of its own)
        """Free the GPU."""


_HOSTS: dict[tuple[str, str | None, RuntimeSettings, int], Host] = {}


def host_for(location: str, revision: str | None, runtime: RuntimeSettings, context: int) -> Host:
    """Return the model's host. Each model has one, however many checkpoints and stages use it."""
    key = location, revision, runtime, context
    if key not in _HOSTS:
        _HOSTS[key] = Server(location, runtime) if "://" in runtime.engine else InProcess(*key)
    return _HOSTS[key]


def free_gpu(but: Host | None = None) -> None:
    """Make every host give up its GPU memory, except `but`."""
    for host in _HOSTS.values():
        if host is not but:
            host.rest()


class InProcess(Host):
    """Runs vLLM beside the trainer. It starts on first use, and sleeps while the trainer needs the GPU."""

    def __init__(self, location: str, revision: str | None, runtime: RuntimeSettings, context: int) -> None:
        super().__init__(str(pick_dtype(runtime)).removeprefix("torch."))
        self._location, self._revision, self._runtime, self._context = location, revision, runtime, context
        self._device = pick_device(runtime)
        self._llm: Any = None
        self._rank_limit, self._asleep, self._failed = 16, False, False
        self._share = 1.0  # of the card, which is fixed when vLLM starts

    def starts(self, rank: int) -> bool:
        self._allow(rank)
        try:
            if not (self._llm or self._failed):
                self._wake()
                self.rest()
        except Exception as error:  # of vLLM, Triton or CUDA, which have no common class
            cause = f"vLLM did not start ({type(error).__name__}: {str(error)[:500]}). See `foresight doctor`."
            if self._runtime.engine != "auto":
                raise UserError(f"{cause} Or use --engine transformers.") from error
            log.warning("%s Our own sampler plays instead.", cause)
            self._failed = True
        return not self._failed

    def has_rival(self) -> bool:
        return any(host.users for host in _HOSTS.values() if host is not self and isinstance(host, InProcess))

    def _allow(self, rank: int) -> None:
        if rank > _RANKS[-1]:
            raise UserError(f"vLLM takes adapters up to rank {_RANKS[-1]}. Use --engine transformers.")
        if rank > self._rank_limit:  # which is fixed when vLLM starts
            self._rank_limit = min(limit for limit in _RANKS if limit >= rank)
            self._stop()

    def generate(self, jobs: Sequence[Job], adapter: Adapter | None) -> list[Drawn]:
        self._wake()
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest

        while self.retired:
            self._llm.llm_engine.remove_lora(self.retired.pop().number)
        outputs = self._llm.generate(
            [{"prompt_token_ids": prompt} for prompt, _ in jobs],
            [SamplingParams(**options, detokenize=False) for _, options in jobs],
            lora_request=adapter and LoRARequest(adapter.name, adapter.number, str(adapter.folder)),
            use_tqdm=False,
        )
        replies = [output.outputs[0] for output in outputs]
        return [([*r.token_ids], [p[i].logprob for i, p in zip(r.token_ids, r.logprobs, strict=True)]) for r in replies]

    def rest(self) -> None:
        if self._llm and not self._asleep and self._device.type == "cuda":
            self._llm.sleep(level=1)
            self._asleep = True

    def _wake(self) -> None:
        if self._llm and not self._asleep:
            return
        free_gpu(but=self)
        gc.collect()
        torch.cuda.empty_cache()
        share = self._runtime.vllm_share(alone=not holds_a_model())
        if self._llm and share >= self._share:
            self._llm.wake_up()
        else:
            self._stop()  # if it began alone, its share is no longer free
            self._share = share
            self._llm = self._start()
            PLAN.at_end(self._stop)  # a process that was spawned waits for its children before any `atexit` runs
        self._asleep = False

    def _stop(self) -> None:
        if self._llm:
            self._llm.llm_engine.engine_core.shutdown()
        self._llm = None

    def _start(self) -> Any:
        log.info("Starting vLLM on %s.", self._location)
        on_gpu = {"enable_sleep_mode": True, "gpu_memory_utilization": self._share}
        on_cpu = {"enforce_eager": True, "kv_cache_memory_bytes": 2**31}
        with environment(self._variables()), _deaf_to_the_terminal():
            return require("vllm", "vllm").LLM(
                self._folder(),
                dtype=self.precision,
                max_model_len=self._context,
                skip_tokenizer_init=True,
                load_format="safetensors",
                trust_remote_code=trusts_remote_code(),
                generation_config="vllm",
                logprobs_mode="processed_logprobs",  # after the temperature
                enable_prefix_caching=True,
                enable_lora=True,
                max_loras=_ADAPTERS_AT_ONCE,
                max_lora_rank=self._rank_limit,
                **(on_gpu if self._device.type == "cuda" else on_cpu),
            )

    def _folder(self) -> str:
        """Given a Hub id, vLLM would ask the Hub about optional files, and fail on a node without a network."""
        if Path(self._location).is_dir():
            return self._location
        files = ["*.json", "model*.safetensors", "*.py"]
        return snapshot_download(self._location, revision=self._revision, allow_patterns=files)

    def _variables(self) -> dict[str, str | None]:
        quiet = {"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_LEVEL": "WARNING", "VLLM_HOST_IP": "127.0.0.1"}
        variables: dict[str, str | None] = {name: os.environ.get(name, value) for name, value in quiet.items()}
        variables |= {"VLLM_LOGGING_STREAM": "ext://sys.stderr", "VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
        if ranks.launched() > 1:  # its engine gets a process of its own, which knows nothing of ours
            variables |= dict.fromkeys(_LAUNCHER_VARIABLES) | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
        if self._device.type == "cuda":
            visible, index = os.environ.get("CUDA_VISIBLE_DEVICES"), self._device.index
            variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)
        return variables


@contextmanager
def _deaf_to_the_terminal() -> Iterator[None]:
    """A child inherits this mask, so it goes on sampling after Ctrl-C, until we have saved and shut it down."""
    resource_tracker.ensure_running()  # which, if the child's start had to start it, would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Server(Host):
    """A vLLM server, which reads adapters from this machine's folder of temporary files."""

    def __init__(self, location: str, runtime: RuntimeSettings) -> None:
        super().__init__("float32" if runtime.precision == "float32" else "bfloat16")  # a server does not say
        self._url, self.slots = runtime.engine.rstrip("/").removesuffix("/v1"), 2 * runtime.parallel_games
        self._client = openai.OpenAI(api_key=os.environ.get(KEY_VARIABLE, "none"), base_url=f"{self._url}/v1")
        self._loaded: set[Adapter] = set()
        with self._explaining():
            served = [card.to_dict() for card in self._client.models.list()]
        bases = {str(card.get("root") or card["id"]): str(card["id"]) for card in served if not card.get("parent")}
        matching = [name for root, name in bases.items() if Path(root).name.lower() == Path(location).name.lower()]
        if not matching:
            raise UserError(f"The vLLM server at {self._url} has {', '.join(bases)}, and not {location}.")
        self._base = matching[0]
        atexit.register(self._leave)

    def add(self, adapter: Adapter) -> None:
        while self.retired:
            self._unload(self.retired.pop())
        with self._explaining():
            body = {"lora_name": adapter.name, "lora_path": str(adapter.folder)}
            self._client.post("/load_lora_adapter", cast_to=str, body=body)
        self._loaded.add(adapter)

    def generate(self, jobs: Sequence[Job], adapter: Adapter | None) -> list[Drawn]:
        def complete(job: Job) -> Drawn:
            model, options = adapter.name if adapter else self._base, job[1] | {"return_token_ids": True}
            reply: Any = self._client.completions.create(model=model, prompt=job[0], extra_body=options).choices[0]
            return reply.token_ids, reply.logprobs.token_logprobs

        with self._explaining(), ThreadPoolExecutor(self.slots) as pool:
            return list(pool.map(complete, jobs))

    def _unload(self, adapter: Adapter) -> None:
        if adapter in self._loaded:
            self._loaded.remove(adapter)
            with self._explaining():
                self._client.post("/unload_lora_adapter", cast_to=str, body={"lora_name": adapter.name})

    def _leave(self) -> None:
        try:
            for adapter in list(self._loaded):
                self._unload(adapter)
        except UserError as error:
            log.warning("Our adapters stay loaded. %s", error)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except openai.OpenAIError as error:
            raise UserError(f"The vLLM server at {self._url} failed: {str(error)[:500]}\n{SERVER_HINT}") from error
