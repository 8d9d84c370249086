"""Load a base model with a checkpoint, on the right device, and save what was trained."""

import ctypes
import functools
import gc
import platform
import sys
import weakref
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import BitsAndBytesConfig, GenerationConfig
from transformers.pytorch_utils import Conv1D

from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.errors import UserError
from foresight.hardware.devices import pick_device, pick_dtype
from foresight.io import ROLES, hash_files, move_files, role_folders, slug, write_json
from foresight.models import attention, lora
from foresight.models.architecture import auto_class, has_own_chat, load_config, load_tokenizer, position_limit
from foresight.models.chat import Chat
from foresight.models.chat_check import check_chat
from foresight.models.checks import check_token_ids
from foresight.models.fast_path import try_fast_paths
from foresight.models.recomputing import recompute_where_needed
from foresight.models.roles import give_roles, joined, parted
from foresight.models.source import ADAPTER_WEIGHTS, Source, is_adapter, refuse_roles, weight_files
from foresight.models.stored import check_adapter_loaded, check_loaded, load_with_report, stored_shapes
from foresight.models.template import ChatTemplateError
from foresight.models.weights import Weights, assign, current, is_sharded, master_weights, using_weights
from foresight.runtime import STAGE, check_installed, ranks, trusts_remote_code

# Their kernels read the weight of `out_proj` without calling the layer, so PEFT allows no adapter on it.
_MAMBA_FAMILIES = frozenset({"falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h"})
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_LOADED = weakref.WeakValueDictionary[int, torch.Tensor]()  # a weight of each model that is still in memory


@dataclass(frozen=True)
class Policy:
    """Names a base model, and the checkpoint that goes on it if there is one."""

    base: Source
    checkpoint: Path | None = None  # a PEFT folder, or a whole model if all weights were trained

    def __post_init__(self) -> None:
        object.__setattr__(self, "checkpoint", self.checkpoint or self.base.adapter)

    @property
    def roles(self) -> dict[str, "Policy"]:
        """Each role's policy, if the checkpoint has weights for each."""
        folders = role_folders(self.checkpoint) if self.checkpoint else {}
        return {role: Policy(self.base, folder) for role, folder in folders.items()}

    @property
    def of_any_role(self) -> "Policy":
        """A policy with one set of weights, into which any role's can be swapped."""
        return next(iter(self.roles.values()), self)

    @property
    def adapter(self) -> Path | None:
        """The checkpoint, if it is an adapter."""
        return self.checkpoint if self.checkpoint and is_adapter(self.checkpoint) else None

    @property
    def whole_model(self) -> tuple[str, str | None]:
        """The folder or Hub id of the full weights, and their revision."""
        own = self.checkpoint and not self.adapter
        return (str(self.checkpoint), None) if own else (self.base.location, self.base.revision)


def fingerprint(policy: Policy) -> str:
    """Return a name for the policy that changes whenever its checkpoint's weights do."""
    weights = hash_files(weight_files(policy.checkpoint)) if policy.checkpoint else "base"
    return f"{policy.base.identity}@{weights}"


def precision_of(model: Any) -> str:
    """Return the name of the model's number format, such as `float32`."""
    return str(model.dtype).removeprefix("torch.")


def load_chat(source: Source, settings: ChatSettings) -> Chat:
    """Return the model's chat, checked against its own template and its embeddings."""
    config = load_config(source.location, source.revision).get_text_config()
    tokenizer = load_tokenizer(source)
    try:
        eos = GenerationConfig.from_pretrained(source.location, revision=source.revision).eos_token_id
    except OSError:  # the file is optional
        eos = getattr(config, "eos_token_id", None)
    positions = position_limit(config) or sys.maxsize
    try:
        chat = Chat(tokenizer, settings, positions, eos if isinstance(eos, list) else [eos])
        check_chat(chat)
    except ChatTemplateError as error:
        raise ChatTemplateError(f"The chat template of {source.name} cannot be used: {error}.") from error
    check_token_ids(chat, config.vocab_size, source.name)
    return chat


def load_model(policy: Policy, runtime: RuntimeSettings) -> Any:
    """Return the policy's model. The checkpoint's weights are the trainable ones; without a checkpoint, all are."""
    if policy.checkpoint:
        refuse_roles(policy.checkpoint)
    adapter, (location, revision) = policy.adapter, policy.whole_model
    config, device = load_config(location, revision), pick_device(runtime)
    if device.type == "cuda":
        _prepare_gpu(device)
    try:
        model, report = load_with_report(
            auto_class(config, stored_shapes(adapter) if adapter else ()),
            location,
            revision=revision,
            dtype=pick_dtype(runtime),
            device_map={"": device},
            attn_implementation=_stock_attention(config),
            use_safetensors=True,
            quantization_config=_quantization(runtime),
            trust_remote_code=trusts_remote_code(),
        )
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot load the weights of {location}: {error}") from error
    check_loaded(location, model, report)
    weight = next(model.parameters())
    _LOADED[id(weight)] = weight
    STAGE.at_end(partial(_free, weakref.ref(weight)))
    if model.device.type == "cpu":
        reuse_freed_memory()
        _keep_four_bit_layout(model)
    if runtime.fast_paths:
        try_fast_paths(model)
    if adapter:
        model = _load_adapter(model, adapter)
    _switch_off_noise(model)
    return model


def holds_a_model() -> bool:
    """Return whether any model that this process has loaded is still in memory."""
    return bool(_LOADED)


def load_with_roles(policy: Policy, runtime: RuntimeSettings) -> Any:
    """Return the policy's model, which holds every role's weights if the checkpoint has them apart."""
    model = load_model(policy.of_any_role, runtime)
    if policy.roles:
        give_roles(model, list(policy.roles))
        for role, own in list(policy.roles.items())[1:]:
            assign(model, joined({role: current(load_model(own, runtime))}))
    return model


def _prepare_gpu(device: torch.device) -> None:
    torch.cuda.set_device(device)  # or libraries would put their own tensors on GPU 0
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN plans anew for each shape, and nearly every call has a new one


def _free(weight: "weakref.ref[Any]") -> None:
    """Trainers and hooks hold a model in cycles, and Python does not know that a GPU is running out."""
    if weight() is not None:
        gc.collect()
    torch.cuda.empty_cache()


def _load_adapter(model: Any, adapter: Path) -> Any:
    try:
        # Left to itself, PEFT reads the file onto GPU 0 in every process.
        adapted = PeftModel.from_pretrained(model, str(adapter), is_trainable=True, torch_device="cpu")
    except (ValueError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise UserError(f"Cannot load the adapter {adapter}: {' '.join(str(error).splitlines()[:2])}") from error
    check_adapter_loaded(adapter, adapted)
    adapted.read_from = adapter
    return _fused(adapted)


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


def _stock_attention(config: Any) -> str | None:
    """Of transformers' built-in kernels, only the eager one applies soft-capping."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None


def _switch_off_noise(model: Any) -> None:
    """With dropout, or experts drawn at random, the trainer would score another policy than the one that played."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        for name, value in vars(module).items():
            if "dropout" in name and isinstance(value, float):
                setattr(module, name, 0.0)
        if any("jitter" in name for name in vars(module)):  # which some routers read in play too, so it must stay
            module.register_forward_pre_hook(lambda router, _: setattr(router, "training", False))


def add_adapter(model: Any, rank: int, seed: int) -> Any:
    """Return the model with a new LoRA adapter on its linear layers, which is all that then trains."""
    torch.manual_seed(seed)
    transposed = any(isinstance(module, Conv1D) for module in model.modules())
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        exclude_modules=_unadaptable(model) or None,
        fan_in_fan_out=transposed,
    )
    return _fused(get_peft_model(model, config))


def _unadaptable(model: Any) -> list[str]:
    """Some routers of experts are linear layers by class, but return more than the product."""
    names = ["out_proj"] if model.config.model_type in _MAMBA_FAMILIES else []
    if any(name.endswith(".router") and isinstance(layer, torch.nn.Linear) for name, layer in model.named_modules()):
        names.append("router")
    return names


def _fused(model: Any) -> Any:
    if attention.takes_layouts(model):
        lora.fuse(model)
    return model


def prepare_for_training(model: Any, runtime: RuntimeSettings) -> Any:
    """Return the model in training mode, in float32 if all its weights are to be trained."""
    if not isinstance(model, PeftModel):
        model = model.float()  # bfloat16 weights are too coarse to take small steps
    recompute_where_needed(model, runtime)
    return model.train()


def save_checkpoint(model: Any, base: Source, folder: Path, work: Path, weights: Weights | None = None) -> None:
    """Add the model's files to `folder`, each whole, with no local path in any, and with `weights` if they are given.

    A whole model gets its tokenizer, and so does an adapter that goes on from one with a chat of its own.
    """
    staging, weights = work / "weights", master_weights(model) if weights is None else weights
    if not ranks.is_first():
        return
    if "" not in (by_role := parted(weights)):
        for role, own in by_role.items():
            with using_weights(model, own):
                save_checkpoint(model, base, folder / slug(role), work, own)
        write_json(folder / ROLES, list(by_role))
        return
    if isinstance(model, PeftModel):
        config = model.peft_config[lora.ADAPTER]
        config.base_model_name_or_path, config.revision = base.identity, base.revision
        if isinstance(config.target_modules, set):
            config.target_modules = sorted(config.target_modules)  # a set's order differs from run to run
        model.save_pretrained(staging, state_dict=weights, save_embedding_layers=False)
        if start := getattr(model, "read_from", None):  # which may store weights that do not train, such as embeddings
            stored = {k: v for k, v in load_file(start / ADAPTER_WEIGHTS).items() if "lora_" not in k}
            save_file(stored | load_file(staging / ADAPTER_WEIGHTS), staging / ADAPTER_WEIGHTS, {"format": "pt"})
        (staging / "README.md").unlink()  # PEFT's blank card names the local folder
        write_json(staging / "generation_config.json", {"eos_token_id": model.generation_config.eos_token_id})
        with_tokenizer = base.adapter is not None and has_own_chat(base.adapter)
    else:
        if not is_sharded(model):
            assign(model, weights)  # so that tied weights stay tied
        model.save_pretrained(staging, state_dict=weights if is_sharded(model) else None)
        with_tokenizer = folder.resolve() != Path(base.location).resolve()  # a base in the making saves its own
    if with_tokenizer:
        load_tokenizer(base).save_pretrained(staging)
    move_files(staging, folder)


@functools.cache
def reuse_freed_memory() -> None:
    """Make glibc keep the large blocks that are freed, or each step would fault all its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
