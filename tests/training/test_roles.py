"""`train.per_role`: weights of its own for each role."""

import json
from pathlib import Path

import openai
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from foresight.cli.main import main
from foresight.config.settings import RuntimeSettings
from foresight.episode import Episode
from foresight.io import read_models
from foresight.models.loading import load_model
from foresight.models.roles import give_roles, parted
from foresight.models.scoring import Scorer, Span
from foresight.models.weights import all_trained, snapshot, using_weights
from foresight.training.gradients.norms import exact_norms
from foresight.training.loop import MetricsLog
from tests.oracle import stock_logprobs
from tests.runs import distance, metrics, results
from tests.servers import started_by

ROLES = ("first", "second")


def test_each_span_is_read_and_trained_by_its_roles_weights_alone(backbone):
    apart, plain = (Scorer(load_model(backbone("qwen3"), RuntimeSettings()), 1.0, 64) for _ in range(2))
    give_roles(apart.model, ROLES)
    torch.manual_seed(0)
    for weight in all_trained(apart.model).values():
        weight.data += 0.05 * torch.randn_like(weight)
    spans = [Span([5, 6, 7, 8 + n, 9], 3, 5, role=ROLES[n % 2]) for n in range(5)]
    for pack in apart.packs(spans):
        apart.score(spans, pack).logprobs.sum().backward()
    logprobs, norms = apart.logprobs(spans), exact_norms(apart, spans)
    for role, weights in parted(snapshot(apart.model)).items():
        own = [span for span in spans if span.role == role]
        with using_weights(plain.model, weights):
            plain.model.zero_grad()
            scores = plain.score(own, next(plain.packs(own)))
            scores.logprobs.sum().backward()
            for span, expected, norm in zip(own, plain.logprobs(own), exact_norms(plain, own), strict=True):
                torch.testing.assert_close(logprobs[spans.index(span)], expected)
                assert norms[spans.index(span)].squared_norm == pytest.approx(norm.squared_norm, rel=1e-4)
        for name, weight in parted(all_trained(apart.model))[role].items():
            torch.testing.assert_close(weight.grad, plain.model.get_parameter(name).grad)


@pytest.fixture
def command(quick):
    settings = ["train.per_role=true", "chat.legal_only=true", "train.learning_rate=0.01", "online.keep=last"]
    return ["tiny", "IPD", *quick, *(f"--set={setting}" for setting in settings)]


@pytest.mark.parametrize("rank", [8, 0])
@pytest.mark.slow
def test_roles_train_together_and_are_evaluated_served_and_exported_as_trained(cli, refused, command, tmp_path, rank):
    command, run = [*command, f"--set=sft.lora_rank={rank}"], tmp_path / "runs/tiny/ipd"
    cli("train", *command, "--iterations=2", f"--set=train.muon_rate={0 if rank else 0.01}")
    assert distance(run / "fopo/first", run / "fopo/second") > 1e-3
    assert all(distance(run / "fopo" / role, run / "sft") > 1e-3 for role in ROLES)
    assert max(step["sampler_gap"] for step in metrics(run / "fopo")) < 1e-4

    rows = json.loads(
        cli("eval", *command, "--set=chat.legal_only=false", "--checkpoint=fopo", "--name=free", "--json")
    )
    assert "self-play" in {row["matchup"] for row in rows}
    game = next(read_models(Episode, run / "eval/free/episodes.jsonl"))
    for loader, flags in [(AutoModelForCausalLM, ["--merged"]), *[(PeftModel, [])] * bool(rank)]:
        folder = Path(cli("push", *command, "--dry-run", *flags).strip())
        for role in ROLES:
            sampled = game.turns_of(role)[0].tokens
            span = Span(row := sampled.prompt + sampled.reply, len(sampled.prompt), len(row))
            if loader is PeftModel:  # whose base has no name on the Hub
                model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(run / "base"), folder / role)
            else:
                model = loader.from_pretrained(folder, subfolder=role)
            with torch.no_grad():
                assert stock_logprobs(model.eval(), span).tolist() == pytest.approx(sampled.logprobs, abs=1e-4)

    with started_by("serve", *command) as server:
        client = openai.OpenAI(api_key="none", base_url=f"{server.url}/v1", max_retries=0)
        assert [model.id for model in client.models.list()] == ["fopo-first", "fopo-second"]
        assert client.chat.completions.create(model="fopo-second", messages=[{"role": "user", "content": "Hi"}]).choices
    if not rank:
        assert "none for the role" in refused("eval", run / "base", "RSA", *command[2:], f"--checkpoint={run / 'fopo'}")
    cli("eval", *command, "--checkpoint=fopo/second")


@pytest.mark.slow
def test_a_role_that_is_not_trained_stays_exactly_as_it_was(cli, command, tmp_path):
    run = tmp_path / "runs/tiny/ipd"
    cli("train", *command, "--algo=ppo", "--set=play.roles=[first]", "--set=train.hold=0.1")
    assert distance(run / "ppo/second", run / "sft") == 0 < distance(run / "ppo/first", run / "sft")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("algorithm", ["fopo", "lola"])
@pytest.mark.slow
def test_online_roles_in_a_league_resume_exactly(cli, command, tmp_path, monkeypatch, algorithm):
    league = ["--league", "--set=league.exploiter_every=1", "--set=league.exploiter_steps=1", "--set=online.games=16"]
    command = ["train", *command, "--online", f"--algo={algorithm}", *league, "--set=runtime.save_seconds=0"]
    folder = cli(*command, f"--out={tmp_path / 'unbroken'}")
    assert max(step["sampler_gap"] for step in metrics(folder)) < 1e-4
    assert distance(Path(folder.strip(), "first"), Path(folder.strip(), "second")) > 1e-3
    write, deaths = MetricsLog.write, []

    def mortal(log, step, line):
        if "reward" in line and step == 3 and not deaths:
            deaths.append(line)
            raise Killed
        write(log, step, line)

    monkeypatch.setattr(MetricsLog, "write", mortal)
    with pytest.raises(Killed):
        main(command)
    cli(*command)
    assert results(tmp_path / "runs") == results(tmp_path / "unbroken")
