"""Load a base model with a checkpoint, on the right device, and save what was trained."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig
from transformers.pytorch_utils import Conv1D

from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.errors import UserError
from foresight.io.files import hash_files, move_files
from foresight.models import attention, lora
from foresight.models.chat import Chat
from foresight.models.memory import reuse_freed_memory
from foresight.models.source import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Source
from foresight.models.weights import current, is_sharded
from foresight.runtime import ranks
from foresight.runtime.devices import pick_device, pick_dtype
from foresight.runtime.plugins import check_installed, trusts_remote_code
from foresight.runtime.progress import notice_once


@dataclass(frozen=True)
class Policy:
    base: Source
    checkpoint: Path | None = None  # a PEFT folder, or a whole model if all weights were trained

    def __post_init__(self) -> None:
        object.__setattr__(self, "checkpoint", self.checkpoint or self.base.adapter)


def is_adapter(checkpoint: Path) -> bool:
    return (checkpoint / ADAPTER_CONFIG).is_file()


def weight_files(checkpoint: Path) -> list[Path]:
    return sorted(checkpoint.glob(ADAPTER_WEIGHTS if is_adapter(checkpoint) else "model*.safetensors"))


def fingerprint(policy: Policy) -> str:
    weights = hash_files(weight_files(policy.checkpoint)) if policy.checkpoint else "base"
    return f"{policy.base.identity}@{weights}"


def precision_of(model: Any) -> str:
    return str(model.dtype).removeprefix("torch.")


def load_config(location: str) -> Any:
    try:
        return AutoConfig.from_pretrained(location, trust_remote_code=trusts_remote_code())
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise UserError(f"{location} comes with Python code. If you trust it, add --trust-remote-code.") from error
        raise UserError(f"Cannot read the config of {location}: {error}") from error


def load_chat(source: Source, settings: ChatSettings) -> Chat:
    config = load_config(source.location).get_text_config()
    try:
        tokenizer = AutoTokenizer.from_pretrained(source.location, trust_remote_code=trusts_remote_code())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the tokenizer of {source.location}: {error}") from error
    try:
        eos = GenerationConfig.from_pretrained(source.location).eos_token_id
    except OSError:  # the file is optional
        eos = getattr(config, "eos_token_id", None)
    positions = getattr(config, "max_position_embeddings", settings.context)
    return Chat(tokenizer, settings, positions, eos if isinstance(eos, list) else [eos])


def load_model(policy: Policy, runtime: RuntimeSettings) -> Any:
    """The checkpoint's weights are the trainable ones. Without a checkpoint, all are."""
    adapter = policy.checkpoint if policy.checkpoint and is_adapter(policy.checkpoint) else None
    location = policy.base.location if adapter else str(policy.checkpoint or policy.base.location)
    try:
        model = AutoModelForCausalLM.from_pretrained(
            location,
            dtype=pick_dtype(runtime),
            device_map={"": pick_device(runtime)},
            attn_implementation=_attention_for(load_config(location), runtime),
            use_safetensors=True,
            quantization_config=_quantization(runtime),
            trust_remote_code=trusts_remote_code(),
        )
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot load the weights of {location}: {error}") from error
    if model.device.type == "cpu":
        reuse_freed_memory()
        _keep_four_bit_layout(model)
    if adapter:
        model = _fused(PeftModel.from_pretrained(model, str(adapter), is_trainable=True))
    _switch_off_dropout(model)
    return model


def _quantization(runtime: RuntimeSettings) -> Any:
    if not runtime.four_bit:
        return None
    check_installed("bitsandbytes", "four-bit")
    return BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=pick_dtype(runtime))


def _keep_four_bit_layout(model: Any) -> None:
    """On some processors bitsandbytes would repack, and round, the weights in play, under the trainer's feet."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False


def _attention_for(config: Any, runtime: RuntimeSettings) -> str | None:
    if runtime.fast_paths and config.model_type in attention.FAMILIES:
        return attention.IMPLEMENTATION
    if runtime.fast_paths:
        notice_once(f"{config.model_type} models have no fast path here, and take the plain, slower one.")
    # Of transformers' built-in kernels, only the eager one applies soft-capping.
    return "eager" if getattr(config, "attn_logit_softcapping", None) else None


def _switch_off_dropout(model: Any) -> None:
    """With dropout the trainer would score a different policy from the one that played."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        for name, value in vars(module).items():
            if "dropout" in name and isinstance(value, float):
                setattr(module, name, 0.0)


def add_adapter(model: Any, rank: int, seed: int) -> Any:
    torch.manual_seed(seed)
    transposed = any(isinstance(module, Conv1D) for module in model.modules())
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=transposed,
    )
    return _fused(get_peft_model(model, config))


def _fused(model: Any) -> Any:
    if attention.takes_layouts(model):
        lora.fuse(model)
    return model


def prepare_for_training(model: Any, runtime: RuntimeSettings) -> Any:
    if not isinstance(model, PeftModel):
        model = model.float()  # bfloat16 weights are too coarse to take small steps
    if runtime.gradient_checkpointing:
        # The method was renamed within the range of transformers that is supported.
        enable = getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable
        enable({"use_reentrant": False})
    return model.train()


def save_checkpoint(model: Any, base: Source, folder: Path, work: Path) -> None:
    """Adds the model's files to `folder`, each of them whole, and with no local path in any."""
    staging, weights = work / "weights", current(model)  # which may take every process
    if not ranks.is_first():
        return
    if isinstance(model, PeftModel):
        config = model.peft_config[lora.ADAPTER]
        config.base_model_name_or_path = base.identity
        if isinstance(config.target_modules, set):
            config.target_modules = sorted(config.target_modules)  # a set's order differs from run to run
        model.save_pretrained(staging, state_dict=weights, save_embedding_layers=False)
        (staging / "README.md").unlink()  # PEFT's blank card names the local folder
    else:
        model.save_pretrained(staging, state_dict=weights if is_sharded(model) else None)
    move_files(staging, folder)
