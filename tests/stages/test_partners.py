"""Frozen partners, levels and the moving anchor, offline and online."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import torch

from foresight.algorithms.sample import Sample
from foresight.api import load_episodes
from foresight.cli.main import main
from foresight.config.settings import PlaySettings, RuntimeSettings, TrainSettings
from foresight.models.loading import Policy, fingerprint, load_model
from foresight.models.scoring import Scorer, Span
from foresight.models.source import find_source
from foresight.models.weights import snapshot
from foresight.rollout.lineup import Lineup
from foresight.rollout.players.scripted import ScriptedPlayer
from tests.games.tables import task_of
from tests.oracle import awkward_spans, stock_logprobs, stock_model
from tests.runs import as_flags, distance, metrics, results
from tests.training.samples import trainer_for

IPD = ["tiny", "IPD", "--set=chat.legal_only=true", "--set=play.scripted_share=0", "--set=train.learning_rate=0.01"]


@pytest.mark.parametrize(
    ("settings", "level", "shares"),
    [
        ({"frozen_share": 0.4}, 0, {"pp": 0.6, "pf": 0.2, "fp": 0.2}),
        (
            {"frozen_share": 1, "scripted_share": 0.4, "scripts": ["grim"]},
            0,
            {"pg": 0.2, "gp": 0.2, "pf": 0.3, "fp": 0.3},
        ),
        ({"roles": ["Second"], "scripted_share": 0.3, "scripts": ["grim"]}, 0, {"fp": 0.7, "gp": 0.3}),
        ({"levels": ["first", "first+second"], "frozen_share": 0.5}, 0, {"pf": 1}),
        ({"levels": ["first", "all"], "frozen_share": 0.5}, 1, {"pp": 0.5, "pf": 0.25, "fp": 0.25}),
    ],
)
def test_who_gets_which_seat(settings, level, shares):
    task = task_of("IPD")
    boards = task.games[0].instances(task.settings["IPD"], "train", 8, Random(0))
    matches = Lineup(task, PlaySettings(plays=1, **settings), level).matches(boards, 4000, 0, 1)
    tables = Counter("".join(name[0] for name in match.players.values()) for match in matches)
    assert {table: count / 4000 for table, count in tables.items()} == pytest.approx(shares, abs=0.025)


def first_logprobs(stock, episode, role):
    tokens = episode.turns_of(role)[0].tokens
    spans = (Span([*tokens.prompt, token], len(tokens.prompt), len(tokens.prompt) + 1) for token in tokens.allowed[0])
    table = torch.cat([stock_logprobs(stock, span) for span in spans]).log_softmax(0)
    return table[tokens.allowed[0].index(tokens.reply[0])].item(), tokens.logprobs[0]


def test_online_each_level_meets_the_result_of_the_one_before(cli, quick):
    flags = [*quick, *IPD, "--online", "--set=online.keep=last", "--set=online.record_every=1"]
    folder = Path(cli("train", *flags, "--set=online.steps=4", "--set=play.levels=[first,second]").strip())
    first_level = ["--set=online.steps=2", "--set=play.roles=first", "--set=play.levels=[]"]
    level_1 = Path(cli("train", *flags, *first_level, "--name=one").strip())
    assert [step["level"] for step in metrics(folder)] == [1, 1, 2, 2]
    assert distance(level_1, folder.with_name("sft")) > 1e-3
    base = find_source(str(folder.with_name("base")))
    for step, frozen, partner in [(2, "second", folder.with_name("sft")), (4, "first", level_1)]:
        stock = stock_model(Policy(base, partner))
        for episode in load_episodes(folder / "games" / f"step-{step:06d}.jsonl"):
            assert {turn.role for turn in episode.turns if not turn.credit} == {frozen}
            assert first_logprobs(stock, episode, frozen)[0] == pytest.approx(
                first_logprobs(stock, episode, frozen)[1], abs=1e-4
            )


def test_offline_each_level_meets_the_result_of_the_one_before(cli, quick):
    folder = Path(cli("train", *quick, *IPD, "--iterations=4", "--set=play.levels=[first,second]").strip())
    assert {step["iteration"]: step["level"] for step in metrics(folder)} == {1: 1, 2: 1, 3: 2, 4: 2}
    base = find_source(str(folder.with_name("base")))

    def weights(checkpoint):
        return fingerprint(Policy(base, checkpoint)).partition("@")[2]

    sft, (one, two, three) = weights(folder.with_name("sft")), (weights(folder / f"iteration-{n}") for n in (1, 2, 3))
    for iteration, seats in {2: [(True, one), (False, sft)], 4: [(False, two), (True, three)]}.items():
        for episode in load_episodes(folder / f"iteration-{iteration}" / "episodes" / "episodes.jsonl"):
            assert [(seat.learner, seat.sampling.policy.partition("@")[2]) for seat in episode.seats] == seats


def test_the_anchor_is_a_moving_average_of_the_weights_and_the_reference_of_the_kl(backbone):
    policy = backbone("llama3")
    scorer = Scorer(load_model(policy, RuntimeSettings()), 1.0, 999)
    spans = awkward_spans()[:4]
    batch = [
        Sample(
            str(n), "g", "x", "a", 0, 1, False, "", 0, 1, 0, len(span), span, logprobs, logprobs, advantage=(-1) ** n
        )
        for n, (span, logprobs) in enumerate(zip(spans, scorer.logprobs(spans), strict=True))
    ]
    trainer = trainer_for(scorer, TrainSettings(learning_rate=0.01, beta=0.5, anchor_rate=0.25))
    average = snapshot(scorer.model)
    for _ in range(2):
        trainer.step(batch)
        average = {name: 0.75 * average[name] + 0.25 * now for name, now in snapshot(scorer.model).items()}
    trainer.step(batch)
    stock = stock_model(policy)
    stock.load_state_dict(average, strict=False)
    for sample in batch:
        assert sample.reference.tolist() == pytest.approx(stock_logprobs(stock, sample.span).tolist(), abs=1e-4)
    assert not torch.allclose(batch[0].reference, batch[0].sampled, atol=1e-3)


@pytest.mark.parametrize("loop", ["--online", "--iterations=2"])
@pytest.mark.slow
def test_holding_keeps_the_untrained_role_nearer_to_the_frozen_partner(cli, quick, loop):
    flags = ["train", *quick, *IPD, loop, "--algo=ppo", "--set=play.roles=first", "--set=online.keep=last"]
    flags += ["--set=online.steps=12", "--set=play.games=32", "--set=train.beta=0", "--set=train.learning_rate=0.003"]
    flags += ["--set=train.turns_per_step=99"] * (loop == "--online")  # so that the first line is of one update
    free, held = (metrics(cli(*flags, f"--set=train.hold={weight}", f"--name=h{weight}")) for weight in (1e-9, 100))
    assert free[0]["hold_loss"] == pytest.approx(0, abs=1e-8)
    assert held[-1]["hold_loss"] < free[-1]["hold_loss"] / 3


class Killed(BaseException):
    pass


@pytest.mark.parametrize("loop", ["--online", "--iterations=2"])
@pytest.mark.slow
def test_levels_beliefs_and_the_anchor_resume_exactly(quick, tmp_path, monkeypatch, loop):
    settings = {
        "runtime.save_seconds": 0, "online.steps": 4, "play.levels": "[attacker,all]", "play.frozen_share": 0.5,
        "train.anchor_rate": 0.3, "train.beta": 0.5, "train.listening": 0.1, "sft.listening": 1,
        "train.learning_rate": 0.01, "online.partner": "sft",
        "foresight.form": "published",  # games of gibberish all tie, and a rescaled term would be 0 like the advantages
    }  # fmt: skip
    command = ["train", "tiny", "WordTaboo", *quick, *as_flags(settings), "--algo=belief", loop]
    deaths, save = set(), torch.save
    assert main([*command, f"--out={tmp_path / 'unbroken'}"]) == 0

    def mortal_save(content, path, *rest, **options):
        save(content, path, *rest, **options)
        if "wordtaboo/belief" in str(path) and (path, content["step"]) not in deaths:
            deaths.add((path, content["step"]))
            raise Killed

    monkeypatch.setattr(torch, "save", mortal_save)
    for _ in range(40):
        try:
            assert main(command) == 0
            break
        except Killed:
            continue
    assert len(deaths) >= 4
    assert results(tmp_path / "runs") == results(tmp_path / "unbroken")
    logged = metrics(next((tmp_path / "runs/tiny/wordtaboo").glob("belief*")))
    assert any(step.get("listening_loss", 0) > 0 for step in logged)  # once the defender is trained too
    assert any(step["foresight_size"] > 0 for step in logged)


def test_validation_need_not_meet_evaluations_partner(cli, quick, monkeypatch):
    flags = ["train", "tiny", "RSA", *quick, "--set=play.scripted_share=0", "--online"]
    cli(*flags, "--name=with-eval")
    met, speak = set(), ScriptedPlayer.speak
    monkeypatch.setattr(ScriptedPlayer, "speak", lambda player, asks: met.add(player.name) or speak(player, asks))
    folder = Path(cli(*flags, "--set=online.partner=sft").strip())
    assert not met
    assert len(json.loads((folder / "validation.json").read_text())["validations"]) == 2
    cli(*flags, "--set=online.partner=literal", "--name=with-literal")
    assert met == {"literal"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=play.roles=[frist]"], "play.roles: IPD has no role 'frist'. Did you mean first?"),
        (["--set=play.levels=[first,secnd]", "--online"], "Did you mean second?"),
        (["--set=play.levels=[first,second]", "--iterations=1"], "needs as many --iterations"),
        (["--algo=magnet", "--set=train.beta=0"], "needs a train.beta above 0"),
        (["--set=train.muon_rate=0.01", "--deepspeed=zero2"], "Set train.muon_rate=0"),
    ],
)
def test_mistakes(refused, quick, tmp_path, flags, message):
    assert message in refused("train", *quick, *IPD, *flags)
    assert not list(tmp_path.iterdir())
