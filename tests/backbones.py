"""Tiny random models of the real architectures, with the real chat templates that TRL ships."""

from dataclasses import dataclass, field
from importlib import resources

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig, PreTrainedTokenizerFast

from cooperative_rsa.generate import PAIRS
from foresight.games.prompts import templates
from foresight.models.loading import Policy
from foresight.models.source import Source


@dataclass
class Family:
    architecture: str
    template: str | None
    bos: str | None
    eos: str
    end: str  # of a turn
    special: tuple = ()
    ordinary: tuple = ()  # added tokens that the real tokenizer does not mark as special
    config: dict = field(default_factory=dict)


_THINK = ("<think>", "</think>")
_R1_END = "<｜end▁of▁sentence｜>"
_SOFT_CAPS = {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0, "query_pre_attn_scalar": 3}
FAMILIES = {
    "llama3": Family(
        "llama", "llama3", "<|begin_of_text|>", "<|end_of_text|>", "<|eot_id|>",
        ("<|start_header_id|>", "<|end_header_id|>"), config={"attention_dropout": 0.3},
    ),
    "qwen3": Family("qwen3", "qwen3", None, "<|im_end|>", "<|im_end|>", ("<|im_start|>",), _THINK, {"head_dim": 16}),
    "gemma2": Family(
        "gemma2", "gemma", "<bos>", "<eos>", "<end_of_turn>", ("<start_of_turn>",),
        config={"head_dim": 16, "sliding_window": 9, **_SOFT_CAPS},
    ),
    "r1": Family(
        "qwen2", "deepseek_r1_distill", "<｜begin▁of▁sentence｜>", _R1_END, _R1_END,
        ordinary=("<｜User｜>", "<｜Assistant｜>", *_THINK),
    ),
    "mistral": Family("mistral", "mistral", "<s>", "</s>", "</s>", config={"sliding_window": 9}),
    "smollm3": Family(
        "smollm3", "qwen3", None, "<|im_end|>", "<|im_end|>", ("<|im_start|>",), _THINK, {"no_rope_layer_interval": 2}
    ),
    "gpt2": Family("gpt2", None, None, "<|endoftext|>", "<|endoftext|>"),
    "bloom": Family("bloom", None, "<s>", "</s>", "</s>"),  # has no fast path
}  # fmt: skip
BACKBONES = ["llama3", "qwen3", "gemma2", "r1"]
SPARE_IDS = 8  # embedding rows beyond the tokenizer
_TEMPLATES = resources.files("trl") / "chat_templates"
TRL_TEMPLATES = sorted(
    file.name.removesuffix(".jinja") for file in _TEMPLATES.iterdir() if file.name.endswith(".jinja")
)


def trl_template(name):
    return (_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def make_tokenizer(family):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = list(dict.fromkeys(token for token in (family.eos, family.end, family.bos, *family.special) if token))
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(
        [
            *templates("rsa")["brief"]["rules"],
            *templates("taboo")["brief"]["rules"],
            *(f" {a} {b}" for a, b in PAIRS[:4] * 5),
        ],
        trainer,
    )
    tokenizer.add_tokens([AddedToken(token, special=False, normalized=False) for token in family.ordinary])
    if family.bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{family.bos} $A", special_tokens=[(family.bos, tokenizer.token_to_id(family.bos))]
        )
    template = family.template and trl_template(family.template)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=family.bos, eos_token=family.eos, pad_token=family.eos,
        chat_template=template,
    )  # fmt: skip


def make_backbone(name, parent, **changes):
    family, folder = FAMILIES[name], parent / name
    tokenizer = make_tokenizer(family)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2} | changes
    if family.architecture not in ("gpt2", "bloom"):
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2}
    ids = {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("bos", "eos", "pad")}
    config = AutoConfig.for_model(
        family.architecture, vocab_size=len(tokenizer) + SPARE_IDS, **sizes, **ids, **family.config
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config)
    # Makers' defaults that must not reach the sampler.
    model.generation_config = GenerationConfig(do_sample=True, top_k=2, top_p=0.5, repetition_penalty=1.5, **ids)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    lora = LoraConfig(
        task_type="CAUSAL_LM", r=4, target_modules="all-linear", lora_dropout=0.4, init_lora_weights=False,
        fan_in_fan_out=name == "gpt2",
    )  # fmt: skip
    adapted = get_peft_model(model, lora)
    adapted.peft_config["default"].base_model_name_or_path = name
    adapted.save_pretrained(parent / "adapter", save_embedding_layers=False)
    return Policy(Source(name, str(folder), name), parent / "adapter")
