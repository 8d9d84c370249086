import json
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
import torch
from transformers import AutoTokenizer

from foresight.web.batching import Generation
from tests.oracle import stock_model
from tests.runs import lines, quick_flags
from tests.servers import call, connect, started_by

pytestmark = pytest.mark.xdist_group("serve")


@pytest.fixture(scope="module")
def server(backbone, tmp_path_factory):
    policy, flags = backbone("llama3"), [*quick_flags(tmp_path_factory.mktemp("runs")), "--set=chat.context=900"]
    checkpoints = [f"--checkpoint={policy.checkpoint}", "--checkpoint=base"]
    with started_by("serve", policy.base.location, "RSA", *flags, *checkpoints) as server:
        yield server


@pytest.fixture
def client(server):
    return openai.OpenAI(api_key="none", base_url=f"{server.url}/v1", max_retries=0)


@pytest.fixture
def chat(client):
    adapter = client.models.list().data[0].id

    def create(text="Hello", **options):
        return client.chat.completions.create(
            **{"model": adapter, "messages": [{"role": "user", "content": text}]} | options
        )

    return create


def test_a_greedy_reply_is_stock_transformers(chat, backbone):
    messages = [{"role": role, "content": "It is red."} for role in ("user", "assistant", "user")]
    tokenizer, model = AutoTokenizer.from_pretrained(backbone("llama3").base.location), stock_model(backbone("llama3"))
    prompt, ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False), []
    for _ in range(12):
        ids.append(int(model(torch.tensor([prompt + ids])).logits[0, -1].argmax()))
    answer = chat(messages=messages, temperature=0, max_completion_tokens=12)
    assert answer.choices[0].message.content == tokenizer.decode(ids, skip_special_tokens=True).strip()
    assert (answer.choices[0].finish_reason, answer.usage.total_tokens) == ("length", len(prompt) + 12)
    assert chat(model="base", messages=messages, temperature=0, max_tokens=12).choices != answer.choices


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_adds_up_to_the_whole_reply_and_stops_where_asked(chat, seed):
    whole = chat(seed=seed, max_tokens=30).choices[0].message.content
    *chunks, last = chat(seed=seed, max_tokens=30, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole
    assert len(chunks) > 5
    assert last.usage.completion_tokens <= 30
    stop = next(whole[i : i + 4] for i in range(10, len(whole)) if whole[i : i + 4].isalpha())
    chunks = list(chat(seed=seed, max_tokens=30, stream=True, stop=stop))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole[: whole.index(stop)]
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_sixteen_clients_at_once_each_get_their_own_reply(chat):
    def reply(n):
        options = {"seed": n, "max_tokens": 8 + n, "temperature": (0, 1)[n % 2]}
        if n % 3:
            return chat(f"Object {n}", **options).choices[0].message.content
        return "".join(chunk.choices[0].delta.content or "" for chunk in chat(f"Object {n}", **options, stream=True))

    with ThreadPoolExecutor(16) as clients:
        together = list(clients.map(reply, range(16)))
    assert together == [reply(n) for n in range(16)]
    assert len(set(together)) > 8


@pytest.mark.parametrize(
    ("options", "status", "code", "words"),
    [
        ({"model": "gpt"}, 404, "model_not_found", "base"),
        ({"messages": []}, 400, None, "messages"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, 400, None, "begin and end"),
        ({"temperature": -1}, 400, None, "temperature"),
        ({"n": 2}, 400, "unsupported_parameter", "`n`"),
        ({"text": "word " * 2000}, 400, "context_length_exceeded", "900"),
    ],
)
def test_a_bad_request_gets_an_error_in_openais_form(chat, options, status, code, words):
    with pytest.raises(openai.APIStatusError) as caught:
        chat(**options)
    assert (caught.value.status_code, caught.value.code, caught.value.type) == (status, code, "invalid_request_error")
    assert words in caught.value.body["message"]


def test_so_does_one_that_is_no_json(server):
    assert call(server, "/v1/chat/completions", "{")[1]["error"]["type"] == "invalid_request_error"


@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_ends_its_generation(server, monkeypatch, stream):
    progress, watch = queue.SimpleQueue(), Generation.watch

    def slowly(generation, sample):
        sample.done = len(sample.ids) == 500  # so that no stop token ends it early
        time.sleep(0.01)
        watch(generation, sample)
        progress.put((len(sample.ids), sample.done))

    monkeypatch.setattr(Generation, "watch", slowly)
    body = {"model": "base", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 500, "temperature": 0}
    with connect(server) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body | {"stream": stream}))
        seen = [progress.get(timeout=30) for _ in range(10)]
    assert not any(done for _, done in seen)
    length = next(length for length, done in iter(lambda: progress.get(timeout=30), None) if done)
    assert length < 100


def test_a_failed_batch_is_reported_and_the_next_is_answered(chat, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Generation, "watch", lambda *_: 1 / 0)
        with pytest.raises(openai.InternalServerError, match="The model failed"):
            chat(max_tokens=3)
        with pytest.raises(openai.APIError, match="The model failed"):
            list(chat(max_tokens=3, stream=True))
    assert chat(max_tokens=3, temperature=0).usage.completion_tokens == 3


def test_our_endpoint_player_plays_as_the_local_model_does(server, backbone, cli, quick):
    flags = [backbone("llama3").base.location, "WordTaboo", *quick, "--set=eval.temperature=0", "--checkpoint=base"]

    def said(name, player):
        cli("eval", *flags, f"--seat=defender={player}", f"--name={name}")
        games = lines(Path(quick[1].removeprefix("--out="), "llama3/wordtaboo/eval", name, "episodes.jsonl"))
        return [game["turns"][1]["text"] for game in games if len(game["turns"]) > 1]

    assert said("remote", f"openai:base@{server.url}/v1") == said("local", "base") != []
