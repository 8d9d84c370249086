import csv
import io
import itertools
import json
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from foresight.cli.render import bench_tables
from foresight.episode import Episode
from foresight.io import read_models
from foresight.resolve.choices import Choices
from foresight.runtime import notice_once
from foresight.stages.bench import Bench
from tests.chat_server import chat_server

KEY = "sk-test-0123456789"
GOOD = '{"bid_amount": 10, "tokens_contributed": 0}'


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    notice_once.cache_clear()
    return ["GAMABench", "--preset=smoke", f"--out={tmp_path / 'runs'}", "--set=bench.games=[dollar, goods]"]


def measured(output, metric="score"):
    results = json.loads(output)
    return {r["game"]: r["mean"] for r in results if (r["source"], r["metric"]) == ("measured", metric)}


def episodes(tmp_path):
    return [e for path in tmp_path.rglob("gamabench/eval/*/episodes.jsonl") for e in read_models(Episode, path)]


def test_an_endpoint_that_fails_half_way_loses_no_finished_game(cli, refused, small, tmp_path):
    calls, flags = itertools.count(1), [*small, "--set=runtime.parallel_games=1", "--set=endpoint.retries=1"]
    with chat_server(lambda _, headers: GOOD if next(calls) <= 15 else (500, headers["Authorization"])) as url:
        message = refused("eval", f"openai:far/away@{url}", *flags)
    assert "resumes" in message
    assert KEY not in message
    torn = next(tmp_path.rglob("turns-2.jsonl"))
    torn.write_bytes(torn.read_bytes() + b'{"role": "pla')

    calls = itertools.count()
    with chat_server(lambda *_: next(calls) * "" + GOOD) as url:
        output = cli("eval", f"openai:far/away@{url}", *flags, "--json")
    assert next(calls) == 2 * 2 * 3 * 2 - 15
    assert measured(output) == pytest.approx({"Dollar": 30, "Goods": 100})
    assert not any(KEY in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_an_endpoint_gets_its_key_a_bounded_load_and_patience(cli, small):
    lock, seen = threading.Lock(), {"busy": 0, "most": 0, "calls": 0}

    def answer(request, headers):
        with lock:
            seen.update(busy=seen["busy"] + 1, most=max(seen["most"], seen["busy"] + 1), calls=seen["calls"] + 1)
            call = seen["calls"]
        time.sleep(0.02)
        with lock:
            seen["busy"] -= 1
        if (headers["Authorization"], request["model"], request["temperature"]) != (f"Bearer {KEY}", "m", 0.5):
            return 401, "wrong request"
        return {1: (429, "slow down"), 2: (503, "busy"), 3: None}.get(call, f"<think>{{'bid_amount': 1}}</think>{GOOD}")

    with chat_server(answer) as url:
        output = cli(
            "eval", f"openai:m@{url}", *small, "--set=endpoint.concurrency=2", "--set=bench.temperature=0.5", "--json"
        )
    assert (seen["calls"], seen["most"]) == (24 + 3, 2)
    assert measured(output) == pytest.approx({"Dollar": 30, "Goods": 100})
    assert 0 < sum(measured(output, "invalid").values()) < 0.1


def test_an_endpoint_that_hangs_times_out(refused, small):
    with chat_server(lambda *_: time.sleep(0.5)) as url:
        assert "timed out" in refused(
            "eval", f"openai:m@{url}", *small, "--set=endpoint.timeout=0.05", "--set=endpoint.retries=0"
        )


def test_an_endpoints_full_context_drops_old_rounds_but_not_the_rules(cli, small, caplog):
    accepted = []

    def answer(request, _):
        if len(request["messages"]) > 5:
            return 400, "This model's maximum context length is 99 tokens."
        accepted.append([message["content"] for message in request["messages"]])
        return GOOD

    with chat_server(answer) as url:
        cli("eval", f"openai:m@{url}", *small, "--set=gamabench.rounds=6", "--set=bench.runs=1")
    assert all(texts[0].startswith("You are one of 3 players") for texts in accepted)
    assert "Round 6" in accepted[-1][-1]
    assert "oldest rounds go" in caplog.text


@pytest.mark.parametrize(
    ("model", "flag", "message"),
    [
        ("openai:m@http://me:secret@127.0.0.1:9/v1", "--seed=0", "no credentials"),
        ("openai:m@http://127.0.0.1:9/v1", "--set=bench.games=[dolar]", "Did you mean Dollar?"),
        (
            "openai:m@http://127.0.0.1:9/v1",
            "--set=seats=[player_1=ideal, player_2=ideal, player_3=random]",
            "no seat for MODEL",
        ),
        ("tiny", "--set=gamabench.chain_of_thought=true", "chat.legal_only=false"),
        ("tiny", "--set=gamabench.battle.hit_rates=[5, 6]", "as many hit_rates"),
        ("tiny", "--checkpoint=fopo", "give the folder of a checkpoint from another task"),
    ],
)
def test_mistakes(refused, small, tmp_path, model, flag, message):
    assert message in refused("eval", model, *small, flag, "--dry-run")


def test_a_local_model_in_a_short_context_beside_other_players(backbone, cli, small, tmp_path, caplog):
    model, flags = backbone("llama3").base.location, ["--set=bench.games=null", "--set=bench.runs=1"]
    flags += [
        "--set=chat.context=760",
        "--set=gamabench.rounds=6",
        f"--set=seats=[player_2=ideal, player_3={backbone('gpt2').base.location}]",
    ]
    printed = cli("eval", model, *small, *flags)
    assert all(word in printed for word in ("mean_of_8", "mean_of_7", "ideal"))
    assert "GPT-4o-0806" not in printed  # whose scores are of another table
    assert "oldest rounds go" in caplog.text
    played = episodes(tmp_path)
    assert [seat.player for seat in played[0].seats] == ["policy", "ideal", backbone("gpt2").base.location]
    assert not any(turn.invalid for episode in played for turn in episode.turns)
    judged = cli(
        "judge",
        "GAMABench",
        next(tmp_path.rglob("episodes.jsonl")),
        "--set=gamabench.players=3",
        "--set=gamabench.rounds=6",
    )
    assert [json.loads(line)["score"] for line in judged.splitlines()] == [episode.table_score for episode in played]


def test_the_games_can_be_trained_on_with_tidied_histories(backbone, cli, quick):
    flags = ["--set=chat.legal_only=false", "--set=data.dialogues=8", "--set=play.plays=1"]
    folder = Path(cli("train", backbone("qwen3").base.location, "GAMABench", *quick, *flags, "--algo=ppo").strip())
    assert json.loads((folder / "metrics.jsonl").read_text().splitlines()[0])["sampler_gap"] < 1e-4
    played = list(read_models(Episode, folder.with_name("episodes") / "episodes.jsonl"))
    assert len({episode.instance.game for episode in played}) == 8
    assert any(turn.kept and turn.tokens.new_row and turn.round > 1 for e in played for turn in e.turns if turn.tokens)


def test_a_report_joins_in_and_out_of_domain(cli, quick, small, tmp_path):
    runs = tmp_path / "runs"
    cli("sft", "tiny", "RSA", *quick, "--name=a_b")
    cli("eval", "tiny", "RSA", *quick)
    cli("eval", "tiny", *small, "--set=bench.games=null", f"--checkpoint={runs / 'tiny/rsa/a_b'}")
    for path in runs.glob("tiny/*/eval/*/manifest.json"):  # as if the model had this name
        manifest = json.loads(path.read_text())
        manifest["evaluated"][0]["model"] = "=1|2"
        path.write_text(json.dumps(manifest))
    printed = cli("report", runs, "--out", tmp_path / "report")
    lines = {line.split("  ")[0]: line for line in printed.splitlines()}
    assert lines["measure"].split() == ["measure", "=1|2/rsa/a_b"]
    assert "*" in lines["RSA self-play: success"]
    assert lines["GAMABench mean_of_7: score"].endswith("] (0%)")

    rows = list(csv.DictReader(io.StringIO(cli("report", runs, "--format=csv"))))
    assert {(row["checkpoint"], row["domain"]) for row in rows} == {
        ("'=1|2/rsa/a_b", domain) for domain in ("in", "out")
    }
    assert [float(row["mean"]) for row in rows] == [r["mean"] for r in json.loads(cli("report", runs, "--json"))]
    assert r"=1\|2/rsa/a\_b" in (tmp_path / "report" / "report.md").read_text()
    assert r"rsa/a\_b" in (tmp_path / "report" / "report.tex").read_text()
    assert "=1|2/rsa/a_b" in "".join(ElementTree.parse(tmp_path / "report" / "report.svg").getroot().itertext())


def test_the_leaderboard_is_shown_at_the_benchmarks_own_parameters(tmp_path):
    choices = Choices("GAMABench", preset="cpu", assignments=["bench.runs=1"])
    printed = bench_tables(Bench.of_endpoint("openai:m@http://127.0.0.1:9/v1", choices, tmp_path).results([]))
    assert all(word in printed for word in ("GPT-4o-0806", "prompts differ"))
