"""The endpoint client against a real server: llama.cpp's, on loopback, with a tiny random model."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from safetensors.numpy import load_file
from transformers import AutoConfig, AutoTokenizer

from foresight.api import UserError, play

pytestmark = [
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp's llama-server is not on the PATH"),
    pytest.mark.xdist_group("llama.cpp"),
]
KEY = "sesame"


def write_gguf(folder, path):
    """Converts a Qwen 3 model, whose weights llama.cpp takes in transformers' own layout."""
    import gguf

    config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    tokens = [tokenizer.convert_ids_to_tokens(i) or f"[PAD{i}]" for i in range(config.vocab_size)]
    kinds = [gguf.TokenType.CONTROL if t in tokenizer.added_tokens_encoder else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([*map(" ".join, json.loads(Path(folder, "tokenizer.json").read_text())["model"]["merges"])])
    writer.add_eos_token_id(tokenizer.convert_tokens_to_ids("<|im_end|>"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config.num_hidden_layers)
    for name, weight in load_file(Path(folder, "model.safetensors")).items():
        if name == "lm_head.weight":  # the server refuses a reply that is not UTF-8, which a random model's seldom is
            weight = 100 * weight * [[token.lstrip("Ġ").isascii()] for token in tokens]
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.astype("float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def player(backbone, tmp_path_factory):
    model = tmp_path_factory.mktemp("llama") / "model.gguf"
    write_gguf(backbone("qwen3").base.location, model)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --offline -t 1 -np 2 -c 1024 --chat-template chatml --api-key {KEY}"
    server, url = subprocess.Popen(["llama-server", "-m", model, *flags.split()]), f"http://127.0.0.1:{port}/v1"
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False) as client:
            while client.get(f"{url}/health").status_code == 503:  # still loading
                time.sleep(0.1)
        yield f"openai:m@{url}"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def test_games_are_played_side_by_side_and_replies_end_at_their_limit(player):
    games = play("WordTaboo", player, 4, {"taboo.wordings": 1, "taboo.max_turns": 2, "chat.reply_tokens": 3})
    turns = [turn for game in games for turn in game.turns]
    assert len(turns) > 8
    assert all(turn.cut_off and 0 < len(turn.text) < 60 for turn in turns)


def test_a_history_that_outgrows_the_servers_context_loses_its_oldest_rounds(player, caplog):
    (game,) = play("WordTaboo", player, 1, {"taboo.wordings": 1, "taboo.max_turns": 12, "chat.reply_tokens": 8})
    assert game.outcome == "tie"
    assert "outgrew the context" in caplog.text


def test_a_wrong_key_stops_the_run_with_the_servers_reason(player, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "barley")
    with pytest.raises(UserError, match="Invalid API Key"):
        play("IPD", player, 1)
