"""What researchers use now: transformers' generate, vLLM and TRL, each batched and otherwise stock."""

import functools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from benchmarks.workload import REPLY_TOKENS
from foresight.algorithms.sample import Sample
from foresight.config.settings import RuntimeSettings, TrainSettings
from foresight.hardware.devices import pick_device, pick_dtype
from foresight.hardware.machine import Machine
from foresight.models.loading import Policy
from foresight.models.recomputing import footprint_of
from foresight.rollout.players.base import Ask, Player, Reply

Messages = list[dict[str, str]]


def stock_model(policy: Policy, runtime: RuntimeSettings) -> tuple[Any, Any]:
    model = AutoModelForCausalLM.from_pretrained(policy.base.location, dtype=pick_dtype(runtime))
    tokenizer = AutoTokenizer.from_pretrained(policy.base.location, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return PeftModel.from_pretrained(model.to(pick_device(runtime)), policy.checkpoint, is_trainable=True), tokenizer


class _ChatLoop(Player):
    """Keeps each seat's messages, and hands all of them to the engine on every turn."""

    def __init__(self) -> None:
        self.histories: dict[str, Messages] = defaultdict(list)

    def speak(self, asks: Sequence[Ask]) -> list[Reply]:
        for ask in asks:
            self.histories[ask.seat].append({"role": "user", "content": ask.observation})
        texts = self.complete([self.histories[ask.seat] for ask in asks])
        for ask, text in zip(asks, texts, strict=True):
            self.histories[ask.seat].append({"role": "assistant", "content": text})
        return [Reply(text) for text in texts]

    def leave(self, seat: str) -> None:
        del self.histories[seat]

    @abstractmethod
    def complete(self, conversations: list[Messages]) -> list[str]: ...


class GenerateLoop(_ChatLoop):
    """The adapter is merged into the model, as PEFT advises for inference. That is not timed."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model, self.tokenizer = model.merge_and_unload(), tokenizer

    def complete(self, conversations: list[Messages]) -> list[str]:
        inputs = self.tokenizer.apply_chat_template(
            conversations, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        ).to(self.model.device)
        output = self.model.eval().generate(
            **inputs, do_sample=True, top_k=0, top_p=1.0, temperature=1.0, use_cache=True,
            min_new_tokens=REPLY_TOKENS, max_new_tokens=REPLY_TOKENS, pad_token_id=self.tokenizer.pad_token_id,
        )  # fmt: skip
        return self.tokenizer.batch_decode(output[:, -REPLY_TOKENS:], skip_special_tokens=True)


class VllmLoop(_ChatLoop):
    def __init__(self, policy: Policy, runtime: RuntimeSettings) -> None:
        from vllm import LLM, SamplingParams
        from vllm.lora.request import LoRARequest

        super().__init__()
        on_cpu = pick_device(runtime).type == "cpu"
        memory = {"kv_cache_memory_bytes": 2**32} if on_cpu else {"gpu_memory_utilization": 0.3}
        self.engine = LLM(
            policy.base.location, dtype=pick_dtype(runtime), enforce_eager=on_cpu, max_model_len=1024,
            enable_prefix_caching=True, enable_lora=True, max_lora_rank=16, **memory,
        )  # fmt: skip
        self.adapter = LoRARequest("adapter", 1, str(policy.checkpoint))
        self.options = SamplingParams(min_tokens=REPLY_TOKENS, max_tokens=REPLY_TOKENS, logprobs=0)

    def complete(self, conversations: list[Messages]) -> list[str]:
        outputs = self.engine.chat(conversations, self.options, lora_request=self.adapter, use_tqdm=False)
        return [output.outputs[0].text for output in outputs]


class TrlUpdate:
    """GRPOTrainer's own loss on fixed completions, one row per turn, and one optimizer step."""

    def __init__(self, model: Any, tokenizer: Any, runtime: RuntimeSettings, folder: Path) -> None:
        settings = TrainSettings()
        recomputes = footprint_of(model, Machine.here(runtime)).recomputes(runtime)  # only where we do
        config = GRPOConfig(
            str(folder), beta=settings.beta, loss_type="grpo", use_cpu=model.device.type == "cpu", bf16=False,
            gradient_checkpointing=recomputes, report_to="none",
        )  # fmt: skip
        self.trainer = GRPOTrainer(
            model,
            reward_funcs=lambda completions, **_: [0.0] * len(completions),
            args=config,
            train_dataset=Dataset.from_dict({"prompt": ["unused"] * 8}),
            processing_class=tokenizer,
        )
        if recomputes:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        halved = model.dtype == torch.bfloat16
        if halved and model.device.type == "cpu":
            model.set_attn_implementation("eager")  # which trains faster there than the default
        # This is what `bf16=True` does once Trainer's own loop has prepared the model.
        self.mixed = functools.partial(torch.autocast, model.device.type, torch.bfloat16, enabled=halved)
        self.model, self.pad, self.budget = model, tokenizer.pad_token_id, runtime.pack_tokens
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)

    def batches(self, samples: Sequence[Sample]) -> list[dict[str, Tensor]]:
        """Sorted by length, so that there is next to no padding, and within the token budget that we have."""
        ordered = sorted(samples, key=lambda sample: sample.span.end)
        size = max(1, round(self.budget * len(samples) / sum(sample.span.end for sample in samples)))
        return [self._batch(ordered[start : start + size]) for start in range(0, len(ordered), size)]

    def _batch(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        prompts = [torch.tensor(sample.span.row[: sample.span.start]) for sample in samples]
        completions = torch.tensor([sample.span.reply for sample in samples])
        batch = {
            "prompt_ids": pad_sequence(prompts, batch_first=True, padding_value=self.pad, padding_side="left"),
            "prompt_mask": pad_sequence([*map(torch.ones_like, prompts)], batch_first=True, padding_side="left"),
            "completion_ids": completions,
            "completion_mask": torch.ones_like(completions),
            "advantages": torch.tensor([sample.advantage for sample in samples]),
            "old_per_token_logps": torch.stack([sample.sampled for sample in samples]),
            "ref_per_token_logps": torch.stack([sample.reference for sample in samples]),
        }
        return {name: tensor.to(self.model.device) for name, tensor in batch.items()}

    def update(self, samples: Sequence[Sample]) -> None:
        batches = self.batches(samples)
        self.model.train()
        self.trainer.current_gradient_accumulation_steps = len(batches)
        for batch in batches:
            with self.mixed():
                loss = self.trainer.compute_loss(self.model, batch)
            loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def reference_pass(self, samples: Sequence[Sample]) -> list[Tensor]:
        self.model.eval()
        found = []
        for batch in self.batches(samples):
            ids = torch.cat([batch["prompt_ids"], batch["completion_ids"]], 1)
            mask = torch.cat([batch["prompt_mask"], batch["completion_mask"]], 1)
            with self.mixed():
                logits = self.model(ids, attention_mask=mask, logits_to_keep=REPLY_TOKENS + 1, use_cache=False).logits
            found.append(logits[:, :-1].float().log_softmax(-1).gather(2, batch["completion_ids"][..., None]))
        return found
