"""llama.cpp as a peer: the same games through its server, and the time that its own batched benchmark implies."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import httpx
import torch

from benchmarks.baselines import stock_model
from benchmarks.workload import REPLY_TOKENS
from foresight.config.settings import RuntimeSettings
from foresight.hardware.devices import pick_dtype
from foresight.models import packing
from foresight.models.loading import Policy
from foresight.models.sampling import Completion, Sampler
from foresight.models.scoring import Span

SLOTS = 64  # one for each seat, or the server would read histories again
_CONTEXT = 512  # of a slot
_TUNED = ["--flash-attn", "on"]


class LlamaCpp:
    """A built checkout of llama.cpp, and the policy in its format. Merging the adapter and converting are not timed."""

    def __init__(self, checkout: Path, policy: Policy, runtime: RuntimeSettings, folder: Path) -> None:
        self._programs, self._log, merged = checkout / "build" / "bin", folder / "llama.log", folder / "merged"
        model, tokenizer = stock_model(policy, runtime)
        model.merge_and_unload().save_pretrained(merged)
        tokenizer.save_pretrained(merged)
        weights, kind = folder / "model.gguf", {torch.float32: "f32", torch.bfloat16: "bf16"}[pick_dtype(runtime)]
        convert = [sys.executable, checkout / "convert_hf_to_gguf.py", merged, "--outtype", kind, "--outfile", weights]
        subprocess.run(convert, check=True, stdout=sys.stderr)
        self._options = ["--model", str(weights), "--threads", str(torch.get_num_threads()), *_TUNED]

    @contextmanager
    def server(self) -> Iterator[Sampler]:
        """Runs `llama-server` on loopback."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = f"--host 127.0.0.1 --port {port} --offline -np {SLOTS} -c {SLOTS * _CONTEXT} --cache-ram 0".split()
        with (
            self._log.open("w") as log,
            subprocess.Popen([self._programs / "llama-server", *self._options, *options], stderr=log) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client,
        ):
            try:
                while not _is_ready(client):
                    if process.poll() is not None:
                        raise RuntimeError(f"llama-server has stopped:\n{self._log.read_text()}")
                    time.sleep(0.2)
                yield _ServerSampler(client)
            finally:
                process.terminate()

    def implied_seconds(self, spans: Sequence[Span], games: int) -> float:
        """Returns a game's time at the rates of `llama-batched-bench`, if each distinct token were read just once."""
        history = round(fmean(span.start for span in spans))
        sizes = f"-c {games * _CONTEXT} -npp {history} -ntg {REPLY_TOKENS} -npl {games} --output-format jsonl".split()
        command = [self._programs / "llama-batched-bench", *self._options, *sizes]
        rates = json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
        (pack,) = packing.pack([span.row[: span.end - 1] for span in spans], sys.maxsize, packing.share_prefixes)
        decoded = sum(len(span) - 1 for span in spans)  # a reply's first token comes from reading its prompt
        return ((len(pack.ids) - decoded) / rates["speed_pp"] + decoded / rates["speed_tg"]) / games


def _is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx.ConnectError:
        return False


class _ServerSampler(Sampler):
    """Sends token ids, so that a seat's slot always holds the start of its prompt. It asks for no log-probs."""

    def __init__(self, client: httpx.Client) -> None:
        super().__init__((), 1.0, "")
        self._client, self._slot_of = client, dict[str, int]()

    def forget(self, seat: str) -> None:
        del self._slot_of[seat]

    def _complete(self, samples: list[Completion]) -> None:
        for sample in samples:  # neighbouring slots are batched best
            self._slot_of.setdefault(sample.request.seat, len(self._slot_of))
        with ThreadPoolExecutor(len(samples)) as pool:
            list(pool.map(self._draw, samples))

    def _draw(self, sample: Completion) -> None:
        request = sample.request
        asked = {"prompt": request.prompt, "id_slot": self._slot_of[request.seat], "n_predict": request.limit}
        options = {"samplers": ["temperature"], "temperature": 1, "ignore_eos": True, "return_tokens": True}
        for token in self._client.post("/completion", json=asked | options).raise_for_status().json()["tokens"]:
            self._append(sample, token, 0.0)
