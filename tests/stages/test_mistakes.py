import http.server
import json
import shutil
import threading
from pathlib import Path

import pytest
from filelock import FileLock

from foresight.algorithms.registry import ALGORITHMS
from foresight.resolve.choices import Choices
from foresight.resolve.presets import shipped_names


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train Qwen-8B RSA", "Did you mean Qwen3-8B?"),
        ("train ./no/such/folder RSA", "Unknown model"),
        ("train nobody/nothing RSA", "Cannot get the model 'nobody/nothing'"),
        ("train tiny WordTabu", "Did you mean WordTaboo?"),
        ("train tiny RSA --set train.eta=1", "Did you mean foresight.eta?"),
        ("train tiny RSA --set sft.epoch=1", "Did you mean sft.epochs?"),
        ("train tiny RSA --set train.beta=-1", "train.beta: Input should be greater than or equal to 0"),
        ("train tiny RSA --set train.beta", "--set needs key=value"),
        ("train tiny RSA --set rsa.objects=9", "3 features allow 2 to 8 distinct objects"),
        ("train tiny RSA --set rsa.hold_out_pairs=true", "only 2 word pairs"),
        ("train tiny RSA --set reward.winners_only=true", "foresight term vanishes"),
        ("train tiny RSA --algo grpo --set play.plays=1", "play.plays"),
        ("train tiny RSA --set play.games=0", "play.games is 0"),
        ("train tiny RSA --set data.teacher=literl", "one of scripted, rational, literal"),
        ("train tiny RSA --set runtime.device=cuda", "no such device"),
        ("train tiny RSA --config nothing.yaml", "Cannot read nothing.yaml"),
        ("train tiny RSA --name sft", "another stage"),
        ("train tiny RSA --name ../up", "plain folder name"),
        ("train tiny RSA --from nowhere", "no checkpoint folder nowhere"),
        ("eval tiny RSA --checkpoint fop", "Did you mean fopo?"),
        ("demo tiny RSA --set eval.partner=literl", "Did you mean literal?"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(refused, quick, tmp_path, arguments, message):
    command, *rest = arguments.split()
    assert message in refused(command, *quick, *rest)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", ["data.files", "reward.files", "sft.instructions", "taboo.words", "rsa.pairs"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b" \n", "is empty"), (b'\n{"a": "b" "c" x\n', "line 2"), (b"caf\xe9", "not UTF-8")],
)
def test_a_bad_file_is_named_before_anything_is_written(refused, quick, tmp_path, key, content, cause):
    path = tmp_path / "mine.txt"
    if content:
        path.write_bytes(content)
    message = refused("train", "tiny", "RSA+WordTaboo", *quick, f"--set={key}={path}")
    assert str(path) in message
    assert cause in message
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"history": []}, "target_word"),
        ({"target_word": "cat"}, "history: Field required"),
        ({"target_word": "cat", "max_turns": 0, "history": []}, "max_turns"),
        ({"target_word": "cat", "history": [{"role": "defender", "content": "Hi"}]}, "should be the attacker's"),
    ],
)
def test_a_malformed_game(refused, jsonl, record, cause):
    message = refused("judge", "WordTaboo", jsonl([{"target_word": "cat", "history": []}, record]))
    assert "input.jsonl, line 2" in message
    assert cause in message


def test_mismatched_and_damaged_adapters(backbone, refused, quick, tmp_path):
    adapter = shutil.copytree(backbone("qwen3").checkpoint, tmp_path / "adapter")
    arguments = ["train", backbone("llama3").base.location, "RSA", *quick, "--from", adapter]
    assert "was trained on qwen3, not on llama3" in refused(*arguments)
    assert "was trained on qwen3, not on tiny" in refused("eval", "tiny", "RSA", *quick, "--checkpoint", adapter)
    assert "is an adapter for qwen3" in refused("train", adapter, "RSA", *quick)
    config = adapter / "adapter_config.json"
    config.write_text(config.read_text().replace("qwen3", "llama3"))
    assert "does not fit llama3" in refused(*arguments)
    (adapter / "adapter_model.safetensors").write_bytes(b"junk")
    assert "is damaged" in refused(*arguments)
    assert not (tmp_path / "runs").exists()


def test_a_gated_model_says_how_to_get_access(refused, quick, monkeypatch, tmp_path):
    class Gate(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Gate) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        for name, value in {
            "HF_HUB_OFFLINE": False,
            "HF_HUB_CACHE": str(tmp_path),
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        message = refused("train", "gemma-2-9b-it", "RSA", *quick)
        hub.shutdown()
    assert "Ask for access at https://huggingface.co/google/gemma-2-9b-it" in message


def test_finished_work_is_neither_reused_nor_overwritten_under_other_settings(cli, refused, quick, tmp_path):
    arguments = ["train", "tiny", "RSA", *quick]
    folder = Path(cli(*arguments).strip())
    before = contents(tmp_path)
    message = refused(*arguments, "--set=foresight.eta=0.5")
    assert "foresight.eta was 0.3 and is now 0.5" in message
    assert "--name" in message
    assert "--set sft.epochs=1" in refused(*arguments, "--set=sft.epochs=2")
    assert "foresight.term" in refused(*arguments, "--algo=ppo", "--name=fopo")
    assert "rsa.objects was 4 and is now 5" in refused(*arguments, "--set=rsa.objects=5")
    assert contents(tmp_path) == before

    trainset = folder.with_name("trainset") / "trainset.jsonl"
    trainset.write_text(trainset.read_text().splitlines()[0])
    assert "trainset.jsonl is damaged or was edited" in refused(*arguments)
    recorded = json.loads(trainset.with_name("manifest.json").read_text())
    del recorded["output_hashes"]  # as release 0.1 wrote it
    trainset.with_name("manifest.json").write_text(json.dumps(recorded))
    assert "the input `trainset` has changed" in refused(*arguments)
    trainset.unlink()
    assert "trainset.jsonl is missing" in refused(*arguments)
    manifest = folder.with_name("sft") / "manifest.json"
    manifest.write_text(json.dumps({"format": 2}))
    assert "has format 2" in refused(*arguments)
    manifest.unlink()
    assert "has files but no manifest.json" in refused(*arguments)


def test_a_second_process_is_refused(cli, refused, quick):
    folder = Path(json.loads(cli("data", "RSA", *quick, "--dry-run", "--json"))[0]["folder"])
    folder.mkdir(parents=True)
    with FileLock(folder / ".lock"):
        assert "Another process" in refused("data", "RSA", *quick)


def test_flags_beat_the_file_which_beats_the_preset(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("train:\n  beta: 1e-5\n  clip: 0.3\n")
    config, _ = Choices("RSA", preset="paper", file=file, assignments=["train.clip=0.4"]).resolve("fopo")
    assert (config.train.baseline, config.train.beta, config.train.clip) == ("none", 1e-5, 0.4)


@pytest.mark.parametrize("preset", shipped_names("presets"))
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("task", ["RSA", "RSA+WordTaboo"])
def test_no_preset_changes_what_an_algorithm_is(preset, algorithm, task):
    config, _ = Choices(task, "tiny", preset).resolve(algorithm)
    assert (config.foresight.term == "reply") == ("fopo" in algorithm)
    grouped = ("grpo", "gr-fopo", "align", "reciprocity", "lola", "belief", "magnet")
    assert (config.train.baseline == "group") == (algorithm in grouped)


def test_a_pickle_is_never_loaded(backbone, refused, quick, tmp_path):
    folder = shutil.copytree(backbone("qwen3").base.location, tmp_path / "qwen3")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "no weights as safetensors" in refused("sft", folder, "RSA", *quick)
    adapter = shutil.copytree(backbone("qwen3").checkpoint, tmp_path / "adapter")
    (adapter / "adapter_model.safetensors").rename(adapter / "adapter_model.bin")
    assert "no adapter_model.safetensors" in refused(
        "sft", backbone("qwen3").base.location, "RSA", *quick, "--from", adapter
    )


def test_a_models_own_code_runs_only_on_request(backbone, cli, refused, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, mark = shutil.copytree(backbone("llama3").base.location, tmp_path / "own"), tmp_path / "it-ran"
    (folder / "code.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(mark)!r}, 'w').close()\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "code.Config", "AutoModelForCausalLM": "code.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    assert "--trust-remote-code" in refused("sft", folder, "RSA", *quick)
    assert not mark.exists()
    cli("sft", folder, "RSA", *quick, "--trust-remote-code")
    assert mark.exists()
