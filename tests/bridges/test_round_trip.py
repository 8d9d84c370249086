"""What is saved or exported is the model that was trained: its logits and its stop tokens, in plain transformers."""

from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from foresight.models import loading
from foresight.models.scoring import Scorer, Span
from tests.backbones import make_backbone

IDS = list(range(5, 25))
STARTS = {
    "a new adapter": None,
    "all weights": None,
    "LoRA on both ends": {"target_modules": ["q_proj", "lm_head", "embed_tokens"]},
    "its own output layer": {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
    "stored embeddings": {"target_modules": ["q_proj"]},
}


def stock_logprobs(model):
    with torch.no_grad():
        return model(torch.tensor([IDS])).logits[0, :-1].log_softmax(-1)[range(len(IDS) - 1), IDS[1:]]


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("start", STARTS)
def test_a_checkpoint_and_its_exports(cli, quick, tmp_path, monkeypatch, tied, start):
    base = make_backbone("llama3", tmp_path, tie_word_embeddings=tied).base.location  # whose configs lack <|eot_id|>
    flags, given = [base, "IPD", *quick, *["--set=sft.lora_rank=0"] * (start == "all weights")], []
    if STARTS[start]:
        config = LoraConfig(task_type="CAUSAL_LM", r=2, init_lora_weights=False, **STARTS[start])
        model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
        if start == "stored embeddings":
            model.get_input_embeddings().weight.data.mul_(2)
        model.save_pretrained(tmp_path / "start", save_embedding_layers=start == "stored embeddings")
        given = [f"--from={tmp_path / 'start'}"]

    trained, save = [], loading.save_checkpoint

    def measure_and_save(model, *arguments):
        trained.extend(Scorer(model, 1.0, 512).logprobs([Span(IDS, 1, len(IDS))]))
        save(model, *arguments)

    monkeypatch.setattr(loading, "save_checkpoint", measure_and_save)
    saved = Path(cli("sft", *flags, *given).strip())
    exports = [Path(cli("push", *flags, "--dry-run", *merged).strip()) for merged in ([], ["--merged"])]
    for folder in (saved, *exports):
        is_adapter = (folder / "adapter_config.json").exists()
        model = AutoModelForCausalLM.from_pretrained(base if is_adapter else folder)
        model = PeftModel.from_pretrained(model, folder) if is_adapter else model
        assert torch.allclose(stock_logprobs(model.eval()), trained[0], atol=1e-3), folder.name
        stops = AutoTokenizer.from_pretrained(exports[0]).convert_ids_to_tokens(
            GenerationConfig.from_pretrained(folder).eos_token_id
        )
        assert set(stops) == {"<|end_of_text|>", "<|eot_id|>"}
