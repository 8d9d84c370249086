"""A stand-in for vLLM. Like the real one, it has a child that ends on Ctrl-C, and otherwise only when it is told to."""

import functools
import multiprocessing
import os
from types import SimpleNamespace

SamplingParams = SimpleNamespace


def _serve(_, pipe):
    while True:
        pipe.send(pipe.recv())


class LLM:
    def __init__(self, model, *, dtype, logprobs_mode, enable_lora, max_lora_rank, **options):
        assert "RANK" not in os.environ, "vLLM would join our processes' group"
        assert enable_lora and logprobs_mode == "processed_logprobs"
        assert max_lora_rank in (1, 8, 16, 32, 64, 128, 256, 320, 512)
        self._location, self._paths = model, {}
        spawning = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawning.Pipe()
        # It holds our end too, so that it does not notice our death.
        self._child = spawning.Process(target=_serve, args=(self._pipe, theirs))
        self._child.start()
        core = SimpleNamespace(shutdown=self._shutdown)
        self.llm_engine = SimpleNamespace(engine_core=core, remove_lora=lambda number: self._paths.pop(number, None))

    def _shutdown(self):
        self._child.terminate()
        self._child.join()

    def generate(self, prompts, sampling_params, lora_request, use_tqdm):
        self._pipe.send("a request")
        while not self._pipe.poll(0.1):
            assert self._child.is_alive(), "the engine is dead"
        self._pipe.recv()
        # The real one goes by the number, and would go on with the first weights that it had under it.
        model = _model(self._location, self._paths.setdefault(lora_request.number, lora_request.path))
        return [_complete(model, p["prompt_token_ids"], o) for p, o in zip(prompts, sampling_params, strict=True)]


@functools.lru_cache(2)
def _model(location, adapter):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(location), adapter).eval()


def _complete(model, prompt, options):
    import torch

    generator, ids, logprobs = torch.Generator().manual_seed(options.seed), [], []
    while len(ids) < options.max_tokens and not set(ids[-1:]) & set(options.stop_token_ids):
        with torch.no_grad():
            table = (model(torch.tensor([prompt + ids])).logits[0, -1] / options.temperature).log_softmax(-1)
        ids.append(int(torch.multinomial(table.exp(), 1, generator=generator)))
        logprobs.append({ids[-1]: SimpleNamespace(logprob=float(table[ids[-1]]))})
    return SimpleNamespace(outputs=[SimpleNamespace(token_ids=ids, logprobs=logprobs)])
