from collections import Counter
from dataclasses import replace
from random import Random
from unittest import mock

import pytest
import torch

from foresight.algorithms.ppo import Ppo
from foresight.algorithms.registry import parts_of
from foresight.algorithms.sample import dialogues_of
from foresight.config import settings
from foresight.config.schema import Config
from foresight.games import GAMES, Task
from foresight.games.matrix import MatrixSettings
from foresight.models.loading import load_chat, load_model
from foresight.models.weights import snapshot
from foresight.rollout.engines.base import LocalEngine
from foresight.rollout.lineup import Lineup
from foresight.rollout.play import Match, play
from foresight.rollout.players.scripted import ScriptedPlayer
from foresight.training.rl.league import League, Opponent, Snapshot
from foresight.training.rl.online import OnlineSetup
from foresight.training.rl.selfplay import SelfPlay
from tests.oracle import stock_logprobs, stock_model

IPD = Task({"IPD": MatrixSettings(rounds=2)})
BOARDS = GAMES["IPD"].instances(MatrixSettings(), "train", 8, Random(0))


def loop_for(policy, precision="float32", league=None, **train):
    config = Config(
        runtime=settings.RuntimeSettings(precision=precision),
        play=settings.PlaySettings(plays=8),
        online=settings.OnlineSettings(games=16),
        train=settings.TrainSettings(learning_rate=0.01, **train),
        league=league or settings.LeagueSettings(),
    )
    model = load_model(policy, config.runtime)
    chat = load_chat(policy.base, settings.ChatSettings(reply_tokens=8, legal_only=True))
    selfplay = SelfPlay(IPD, model, chat, LocalEngine(model, config.runtime.pack_tokens), config.runtime, {})
    return OnlineSetup(selfplay, BOARDS, config, parts_of(Ppo, config)).loop()


def step(loop):
    """Returns the step's metrics, its games and all their samples."""
    with mock.patch.object(loop.source, "after_update", wraps=loop.source.after_update) as seen:
        metrics = loop.step()
    rollout = seen.call_args.args[1]
    return metrics, rollout.episodes, [sample for dialogue in dialogues_of(rollout.samples) for sample in dialogue]


def same(one, other):
    return all(torch.equal(one[name], other[name]) for name in one)


def test_snapshots_that_beat_the_learner_are_drawn_more_often():
    league = League(settings.LeagueSettings(snapshot_share=0.5), IPD)
    league.snapshots = [Snapshot(name, {}) for name in ("always-defect", "always-cooperate", "unmet")]
    players = {name: ScriptedPlayer(name) for name in ("always-defect", "always-cooperate")}
    players["policy"] = ScriptedPlayer("grim")
    matches = [Match(str(n), BOARDS[0], n, {"first": name, "second": "policy"}, "policy")
               for n, name in enumerate(["always-defect", "always-cooperate"] * 4)]  # fmt: skip
    league.note(play(IPD, matches, players))
    rng = Random(0)
    drawn = Counter(name for _ in range(3000) for name in league.opponents(rng))
    weights = {"always-defect": (5 / 6) ** 2, "always-cooperate": (3 / 6) ** 2, "unmet": (1 / 2) ** 2}
    assert drawn == pytest.approx({name: 3000 * w / sum(weights.values()) for name, w in weights.items()}, rel=0.1)


def test_seats_go_to_the_league_by_its_shares():
    play_settings = settings.PlaySettings(plays=1, scripted_share=0.2, scripts=["grim", "random"])
    matches = Lineup(IPD, play_settings, opponents={"old": 0.3}).matches(BOARDS, 4000, 0, 1)
    tables = Counter(tuple(match.players.values()) for match in matches)
    shares = {("policy", "policy"): 0.5}
    for other, share in {"grim": 0.05, "random": 0.05, "old": 0.15}.items():
        shares |= {("policy", other): share, (other, "policy"): share}
    assert {table: count / 4000 for table, count in tables.items()} == pytest.approx(shares, abs=0.02)


@pytest.mark.parametrize("lora", [True, False])
def test_a_frozen_rival_plays_with_its_own_weights_and_is_not_trained(backbone, lora):
    policy = backbone("llama3") if lora else replace(backbone("llama3"), checkpoint=None)
    loop, stock = loop_for(policy), stock_model(policy)
    model = loop.trainer.scorer.model
    start = snapshot(model)
    loop.step()
    loop.source.matchmaker.fixed = {"old": Opponent(loop.source.start, 1.0)}
    metrics, episodes, samples = step(loop)

    assert same(loop.source.start, start)
    assert not same(snapshot(model), start)
    assert metrics["sampler_gap"] < 1e-4 < metrics["kl"]
    assert {sample.weight > 0 for sample in samples} == {True, False}
    for seat in episodes[0].seats:
        tokens = episodes[0].turns_of(seat.role)[0].tokens
        span = next(m.span for m in samples if m.role == seat.role)
        first = torch.stack([stock_logprobs(stock, replace(span, row=[*tokens.prompt, t], end=span.start + 1))[0]
                             for t in tokens.allowed[0]]).log_softmax(0)  # fmt: skip
        as_at_the_start = abs(first[tokens.allowed[0].index(tokens.reply[0])] - tokens.logprobs[0]) < 1e-4
        assert as_at_the_start == (seat.player == "old")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_an_exploiter_leaves_the_learner_alone(backbone, precision):
    league = settings.LeagueSettings(exploiter_share=0.5, exploiter_every=1, exploiter_steps=2)
    loop = loop_for(backbone("llama3"), precision, league)
    games, model = loop.source, loop.trainer.scorer.model
    games.matchmaker.league.recruit(model, 1, games._train_exploiter)
    assert games.tokens > 2 * 16 * 4
    assert same(snapshot(model), games.start)
    assert not same(games.matchmaker.league.exploiter, games.start)
    assert not loop.trainer.optimizer.adam.state


def test_branches_count_against_the_token_budget(backbone):
    (plain, _, samples), (branched, _, _) = (step(loop_for(backbone("llama3"), baseline=b)) for b in ("role", "branch"))
    assert plain["generated_tokens"] == sum(len(sample.span) for sample in samples)
    assert branched["generated_tokens"] == pytest.approx(plain["generated_tokens"] * (1 + 2 * 1.5), rel=0.2)
