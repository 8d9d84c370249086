"""A user's own algorithms, shaping and callbacks."""

import json
import shutil
from collections import defaultdict
from statistics import fmean

import pytest
import torch

from foresight.algorithms.registry import find_algorithm, parts_of
from foresight.api import Baseline, Experiment, Loss, Ppo, UserError
from foresight.models.loading import load_model, prepare_for_training
from foresight.models.scoring import Scorer
from foresight.resolve.choices import Choices
from foresight.resolve.presets import NO_PRESET
from foresight.training.data.samples import assign_advantages, make_samples
from foresight.training.loop import MetricsLog
from foresight.training.update.policy import TrainedPolicy
from foresight.training.update.trainer import Trainer
from tests.api import parts
from tests.api.helpers import EXAMPLES, SETTINGS, edit, flags_for, manifest, steady
from tests.oracle import gradient_of, relative_error, stock_logprobs, stock_model, take_gradient
from tests.runs import ROOT, distance, lines
from tests.training.conftest import rows_for  # noqa: F401

PARTS = ROOT / "tests/api/parts.py"
both_ways = pytest.mark.parametrize("online", [False, True], ids=["offline", "online"])


def test_every_way_to_name_an_algorithm_gives_the_same_run(shared, write, cli, monkeypatch):
    write("my_method.py", PARTS.read_text())
    write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write("site/mine-1.dist-info/entry_points.txt", "[foresight.algorithms]\nlisted = tests.api.parts:Mine\n")
    monkeypatch.syspath_prepend("site")
    by_class = shared.train(parts.Mine)
    assert by_class.name == "mine"
    assert {"squared_loss", "openings_loss"} <= by_class.metrics[0].keys()
    assert distance(by_class.path, shared.train("ppo").path) > 1e-4
    for n, spec in enumerate(["my_method.py:Mine", "my_method:Mine", "Listed"]):
        folder = cli("train", "tiny", "IPD", *flags_for(shared.out), "--algo", spec, f"--name=way-{n}")
        assert distance(folder, by_class.path) == 0
    done = manifest(by_class.path / "iteration-1")
    assert done == manifest(shared.train("my_method.py:Mine").path / "iteration-1")
    with pytest.raises(UserError, match=r"algo\.shift was 0\.25 and is now 0\.5"):
        shared.train(parts.Mine, settings={"algo.shift": 0.5})


def test_a_users_parts_give_the_gradient_that_they_say(backbone, rows_for):  # noqa: F811
    policy = backbone("llama3")
    stock = stock_model(policy)
    settings = {"train.beta": 0, "foresight.form": "published", "foresight.eta": 0.2}
    config, _ = Choices("RSA", preset=NO_PRESET).with_overrides(settings).resolve(parts.Mine)
    samples, chosen = make_samples(rows_for(stock, drift=0.4), config.train), parts_of(parts.Mine, config)
    assign_advantages(samples, chosen.baseline(config, None))
    scorer = Scorer(prepare_for_training(load_model(policy, config.runtime), config.runtime), 1.0, 60)
    assert len(list(scorer.packs([sample.span for sample in samples]))) > 1
    logged = Trainer(TrainedPolicy(scorer, config.foresight, None, None), chosen, config).add_gradient(samples)

    objective = squared = 0
    for sample in samples:
        logprobs = stock_logprobs(stock, sample.span)
        share = len(sample.span) / sum(len(other.span) for other in samples)
        ratio, advantage = (logprobs - sample.sampled).mean().exp(), sample.discounted_return - 0.25
        term = 0.2 * (sample.round + 1) if sample.index else 0
        objective += share * (torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage) + ratio * term)
        squared += share * logprobs.mean() ** 2
    openings = -torch.stack([stock_logprobs(stock, s.span).sum() for s in samples if s.index == 0]).mean()
    loss = -objective + 0.7 * squared + 0.4 * openings
    assert relative_error(take_gradient(scorer.model), gradient_of(loss, stock)) < 1e-4
    expected = {"loss": loss.item(), "squared_loss": squared.item(), "openings_loss": openings.item()}
    assert {name: logged[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@both_ways
def test_what_parts_remember_survives_a_resume(shared, monkeypatch, online):
    def train(name):
        return shared.train(parts.Mine, online, f"{name}-{online}", settings={"runtime.save_seconds": 0})

    unbroken, steps = train("unbroken"), []

    def die_once(log, step, values, write=MetricsLog.write):
        steps.append(step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt
        write(log, step, values)

    monkeypatch.setattr(MetricsLog, "write", die_once)
    with pytest.raises(KeyboardInterrupt):
        train("resumed")
    resumed = train("resumed")
    assert steps[:4] == [1, 2, 3, 3]
    assert distance(resumed.path, unbroken.path) == 0
    assert steady(resumed.metrics) == steady(unbroken.metrics)


class Short(Baseline):
    def advantages(self, samples):
        return [0.0]


class Deaf(Baseline):
    def advantages(self):
        return []


class Detached(Loss):
    def per_turn(self, scores, samples):
        return scores.means(scores.logprobs).detach()


@pytest.mark.parametrize(
    ("members", "message", "early"),
    [
        ({"baseline": Deaf}, r"Deaf.advantages must take \(self, samples\)", True),
        ({"baseline": Baseline}, "lacks advantages", True),
        ({"losses": Detached}, "tuple of Loss classes", True),
        ({"advantages": lambda self, samples: []}, "Nothing calls", True),
        ({"baseline": Short}, "a number for each sample", False),
        ({"losses": (Detached,)}, "differentiable", False),
    ],
)
def test_a_faulty_algorithm_is_refused(shared, members, message, early):
    name = f"faulty-{abs(hash(message))}"
    with pytest.raises(UserError, match=message):
        shared.train(type("Faulty", (Ppo,), members), name=name)
    assert (shared.out / "tiny/ipd" / name).exists() != early


@pytest.mark.parametrize(("lam", "online"), [(0.0, True), (0.6, False), (0.6, True), (1.0, True)])
def test_gae_is_the_discounted_sum_of_its_errors(shared, lam, online):
    settings = {"algo.lam": lam, "reward.decay": 0.7, "online.steps": 1}
    games = shared.train(f"{EXAMPLES}/gae.py:Gae", online, f"gae-{lam}-{online}", settings=settings).episodes
    seats = [(e, s.role, [p.reward for p in e.payoffs if p.role == s.role]) for e in games for s in e.seats]
    returns = defaultdict(list)
    for _, role, rewards in seats:
        for t in range(3):
            returns[role, t].append(sum(0.7**k * reward for k, reward in enumerate(rewards[t:])))
    value = defaultdict(float, {key: fmean(found) for key, found in returns.items()})

    found, expected = [], []
    for episode, role, rewards in seats:
        errors = [rewards[t] + 0.7 * value[role, t + 1] - value[role, t] for t in range(3)]
        for t, turn in enumerate(episode.turns_of(role)):
            if turn.credit:
                found.append(turn.credit.advantage)
                expected.append(sum((0.7 * lam) ** k * error for k, error in enumerate(errors[t:])))
    assert found == pytest.approx(expected)
    assert max(found) > 0.1


def test_the_gae_example_is_short_and_uses_only_the_api():
    text = (EXAMPLES / "gae.py").read_text().splitlines()
    assert len(text) <= 50
    assert {line.split()[1] for line in text if line.startswith(("import ", "from "))} == {"foresight.api"}
    assert find_algorithm(f"{EXAMPLES}/gae.py:Gae").name == "gae"


@both_ways
def test_shaping_is_applied_once_for_each_seat_beside_plain_ppo(shared, online):
    calls, settings = [], {"reward.decay": 1.0, "online.steps": 1}

    def bonus(episode, role, reward):
        calls.append((episode.id, role, reward))
        return reward + 10

    plain = shared.train("ppo", online, f"plain-{online}", settings=settings)
    shaped = shared.train(
        "ppo", online, f"bonus-{online}", settings=settings | {"reward.shaping": [parts.doubled, bonus]}
    )
    assert sorted(calls) == sorted((e.id, s.role, 2 * e.reward(s.role)) for e in plain.episodes for s in e.seats)
    for ours, theirs in zip(shaped.episodes, plain.episodes, strict=True):
        assert ours.payoffs == theirs.payoffs
        for role in (seat.role for seat in ours.seats if seat.learner):
            assert theirs.turns_of(role)[0].credit.discounted_return == theirs.reward(role)
            assert ours.turns_of(role)[0].credit.discounted_return == 2 * ours.reward(role) + 10
    assert distance(plain.path, shaped.path) > 0
    assert [path.name for path in shared.out.glob("*/*/sft*")] == ["sft"]
    assert not (shaped.path / "iteration-1/episodes").exists()  # the games are shared too


def test_offline_an_edit_to_any_of_the_three_is_noticed(shared, write):
    files = [write(name, (EXAMPLES / name).read_text()) for name in ("gae.py", "length_penalty.py")]
    files += [write("watch.py", "def watch(step): pass\n")]

    def train():
        shaping = {"reward.shaping": "length_penalty.py:length_penalty"}
        return shared.train("gae.py:Gae", name="edited", settings=shaping, callbacks=["watch.py:watch"])

    trained = train()
    for file, name in zip(files, ["Gae", "length_penalty.py", "watch.py"], strict=True):
        before = file.read_text()
        file.write_text(before + "EDITED = True\n")
        with pytest.raises(UserError, match=f"the input `source of {name}.* has changed"):
            train()
        file.write_text(before)
    assert train() == trained


def test_shaping_and_callbacks_never_reach_evaluation(shared):
    def shaping(episode, role, reward):
        raise AssertionError

    def callback(step):
        raise AssertionError

    rows = shared.evaluate("sft", exploit=True, settings={"reward.shaping": [shaping], "train.callbacks": [callback]})
    assert any(row["metric"] == "exploitability" for row in rows)
    assert rows == shared.evaluate("sft", exploit=True)


def test_shaping_must_return_a_number(shared):
    with pytest.raises(UserError, match="returned None, not a finite number"):
        shared.train("ppo", name="no-number", settings={"reward.shaping": [lambda episode, role, reward: None]})


@both_ways
@pytest.mark.slow
def test_callbacks_see_each_step_add_metrics_and_stop_the_run(shared, online):
    seen = []

    def train():
        callbacks = [f"{PARTS}:stop_at_2", lambda step: seen.append(step)]
        return shared.train("ppo", online, f"stopped-{online}", None if online else 3, callbacks=callbacks)

    stopped = train()
    assert [step.number for step in seen] == [1, 2]
    for step, logged, unstopped in zip(seen, stopped.metrics, shared.train("ppo", online).metrics[:2], strict=True):
        assert step.metrics.items() <= logged.items()
        assert (logged["games"], logged["loss"]) == (len(step.episodes), unstopped["loss"])
        assert logged["reward"] == pytest.approx(
            fmean(e.reward(s.role) for e in step.episodes for s in e.seats if s.learner)
        )
        assert all(any(turn.credit for turn in episode.turns) for episode in step.episodes)
    assert not (stopped.path / "iteration-2").exists()
    assert train() == stopped
    assert len(seen) == 2  # it counts as finished
    assert shared.evaluate(stopped)


def test_a_stop_in_a_later_iteration_keeps_that_iteration(shared):
    firsts = []

    def stop_in_the_second(step):
        firsts.extend([step] if step.number == 1 else [])
        if len(firsts) == 2:
            step.stop()

    stopped = shared.train("ppo", name="later", iterations=3, callbacks=[stop_in_the_second])
    assert [step["iteration"] for step in stopped.metrics][-2:] == [1, 2]
    assert (
        distance(stopped.path, stopped.path / "iteration-2") == 0 < distance(stopped.path, stopped.path / "iteration-1")
    )
    assert not (stopped.path / "iteration-3").exists()


def test_a_stopped_online_run_validates_its_last_step(shared):
    """Or else the best of the validated steps would be step 0, and the run would hand back the weights of SFT."""
    stopped = shared.train(
        "ppo", True, "validated", settings={"online.validate_every": 20}, callbacks=[parts.stop_at_2]
    )
    validations = json.loads((stopped.path / "validation.json").read_text())["validations"]
    assert [found["step"] for found in validations] == [0, 2]
    assert stopped.episodes


def test_online_winners_only_goes_on_after_a_step_without_a_winner(write, tmp_path):
    write("hard.py", (EXAMPLES / "nim.py").read_text().replace("{role: 1.0, other: -1.0}", "{role: -1.0, other: -1.0}"))
    experiment = Experiment("tiny", "hard.py:Nim", "smoke", tmp_path, SETTINGS)
    trained = experiment.train("ppo", online=True, settings={"reward.winners_only": True})
    assert [step["reward"] for step in trained.metrics] == [-1, -1, -1]
    assert distance(trained.path, experiment.sft().path) == 0


@pytest.mark.slow
def test_the_example_study_compares_from_one_sft_and_notices_an_edit(write, tmp_path, cli, refused, quick):
    shutil.copytree(EXAMPLES, "examples", ignore=shutil.ignore_patterns("__pycache__"))
    study = ["study", "examples/gae_study.yaml", *quick, "--seeds=1", "--jobs=1", "--set=online.tokens=150"]
    study += [f"--set=train.callbacks=[{PARTS}:stop_at_2]"]
    assert {row["arm"] for row in json.loads(cli(*study, "--json"))} == {"ppo", "gae", "length-penalty"}
    (sft,) = tmp_path.rglob("sft")
    arms = [sft.parent / f"{arm}-0" for arm in ("ppo", "gae", "length-penalty")]
    assert len({manifest(arm)["inputs"]["policy"] for arm in arms}) == 1
    assert manifest(arms[1])["settings"]["algo.lam"] == 0.5
    assert distance(arms[0], arms[2]) > 0
    assert [[step["games"] for step in lines(arm / "metrics.jsonl")] for arm in arms] == [[4, 4]] * 3
    assert {cell["state"] for cell in json.loads(cli(*study, "--json", "--dry-run"))} == {"done"}

    edit(tmp_path / "examples/length_penalty.py", "0.01", "0.02")
    assert "`source of length_penalty.py:length_penalty, number 1 in reward.shaping` has changed" in refused(*study)
    edit(tmp_path / "examples/length_penalty.py", "0.02", "0.01")
    edit(tmp_path / "examples/gae.py", "else 0.0", "else 0.5")
    assert "`source of GaeBaseline` has changed" in refused(*study)
