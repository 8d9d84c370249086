import itertools
import json
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file
from scipy import stats

from foresight.api import load_episodes
from foresight.config.schema import flatten
from foresight.io.files import shipped
from foresight.study.plan import find_studies
from tests.runs import metrics

LEGAL = "--set=chat.legal_only=true"


def figure(results, **facts):
    (found,) = (result for result in results if facts.items() <= result.items())
    return found


@pytest.mark.slow
def test_any_baseline_goes_with_any_term_online_and_offline(cli, quick):
    loops = itertools.cycle(["--online", "--iterations=1"])  # so each baseline and each term meets both
    for baseline in ("none", "role", "group", "branch", "critic"):
        for term in ("reply", "align", "lola"):
            flags = [f"--set=train.baseline={baseline}", f"--set=foresight.term={term}", "--set=online.steps=1", LEGAL]
            first = metrics(cli("train", "tiny", "IPD", *quick, *flags, next(loops), f"--name={baseline}{term}"))[0]
            assert first["foresight_size"] == pytest.approx(0.3 * first["advantage_size"])
            assert first["grad_norm"] > 0
            assert first["sampler_gap"] < 1e-4


def test_reward_rises_on_a_mix_of_tasks(cli, quick):
    """Against a player who always makes the first move, defecting and hunting stags are best."""
    settings = {"play.scripted_share": 1, "online.steps": 16, "online.games": 16, "train.learning_rate": 0.01}
    flags = [*(f"--set={k}={v}" for k, v in settings.items()), "--set=train.turns_per_step=99", LEGAL]
    arguments = ["tiny", "IPD+StagHunt", *quick, *flags, "--set=matrix.rounds=1", "--set=eval.games=64"]
    arguments += [
        "--set=play.scripts=[grim]",
        "--set=eval.partner=grim",
        "--set=online.keep=last",
        "--set=data.test=64",
    ]
    cli("train", *arguments, "--online", "--algo=grpo")
    results = json.loads(cli("eval", *arguments, "--json"))
    for game in ("IPD", "StagHunt"):
        assert (
            figure(results, checkpoint="grpo-online", game=game, matchup="vs grim", metric="gain_over_sft")["low"] > 0
        )


def test_the_best_checkpoint_by_validation_is_kept(cli, quick):
    flags = [*quick, LEGAL, "--online", "--set=online.validate_every=1", "--set=train.learning_rate=0.01"]
    # Learning to defect loses against tit-for-tat, so the last step is not the best.
    flags += ["--set=eval.partner=tit-for-tat", "--set=online.validation_games=16", "--set=online.games=16"]
    folder = Path(cli("train", "tiny", "IPD", *flags, "--set=online.steps=6").strip())
    log = json.loads((folder / "validation.json").read_text())
    rewards = [found["reward"] for found in log["validations"]]
    assert folder.name == "fopo-online"
    assert rewards[log["kept_step"]] == max(rewards) > rewards[-1]
    stop = ["--name=stop", "--set=online.keep=last", f"--set=online.steps={log['kept_step']}"]
    twin = Path(cli("train", "tiny", "IPD", *flags, *stop).strip()) if log["kept_step"] else folder.with_name("sft")
    kept, expected = (load_file(its / "adapter_model.safetensors") for its in (folder, twin))
    assert all(torch.equal(kept[name], expected[name]) for name in kept)


def test_a_best_response_finds_what_a_random_player_leaves_on_the_table(cli, quick):
    settings = {"eval.exploit_steps": 12, "eval.games": 64, "data.test": 64, "online.games": 16, "matrix.rounds": 1}
    flags = [*(f"--set={k}={v}" for k, v in settings.items()), "--set=train.learning_rate=0.01", LEGAL]
    results = json.loads(cli("eval", "tiny", "IPD", *quick, *flags, "--checkpoint=sft", "--exploit", "--json"))
    # Defecting is worth 1 more than cooperating, whatever the other does.
    cooperation = figure(results, matchup="vs sft", metric="cooperate")["mean"]
    assert cooperation > 0.2
    assert figure(results, matchup="any role", metric="exploitability")["mean"] == pytest.approx(cooperation, abs=0.2)


def test_eval_prints_cross_play_and_ratings(cli, quick):
    cli("train", "tiny", "RSA+WordTaboo", *quick, "--online")
    printed = cli("eval", "tiny", "RSA+WordTaboo", *quick)
    assert printed.count("Cross-play:") == 2
    assert all(word in printed for word in ("rating", "gain_over_sft", "WordTaboo: attacker vs sft", "fopo-online"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--league"], "A league needs --online"),
        (["--online", "--league", "--set=play.scripted_share=0.9"], "add up to more than 1"),
        (["--online", "--set=play.scripts=[grimm]"], "Did you mean grim?"),
        (["--set=chat.thinking=true", LEGAL], "no room for chat.thinking"),
    ],
)
def test_mistakes(refused, quick, tmp_path, flags, message):
    assert message in refused("train", "tiny", "IPD", *quick, *flags)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def study_file(tmp_path):
    def write(**changes):
        plan = {
            "task": "IPD",
            "seeds": 2,
            "settings": {"online": {"tokens": 150}, "chat": {"legal_only": True}, "train": {"learning_rate": 0.01}},
            "arms": {"sft": {}, "ppo": {}, "branchy": {"algo": "align", "settings": {"train": {"baseline": "branch"}}}},
            "metrics": {"reward": {}, "reward_vs_defector": {"matchup": "vs always-defect"}},
            "compare_with": ["sft", "ppo"],
        }
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(plan | changes, sort_keys=False))
        return tmp_path / "mine.yaml"

    return write


@pytest.mark.slow
def test_a_study_from_end_to_end(cli, quick, study_file, tmp_path):
    command = ["study", study_file(), *quick, "--seed=5", "--jobs=2", "--json"]
    results, folder = json.loads(cli(*command)), tmp_path / "runs" / "studies" / "mine"
    assert {tuple(result)[:6] for result in results} == {("arm", "metric", "mean", "low", "high", "seeds")}

    def rewards(arm):
        files = (folder / f"seed-{seed}/tiny/ipd/eval/{arm}-{seed}/results.json" for seed in (5, 6))
        return [figure(json.loads(file.read_text()), matchup="self-play", metric="reward")["mean"] for file in files]

    found = figure(results, arm="branchy", metric="reward_minus_ppo")
    truth = stats.ttest_rel(rewards("branchy"), rewards("ppo")).confidence_interval()
    assert (found["low"], found["high"], found["seeds"]) == pytest.approx((*truth, 2))
    for arm in ("ppo", "branchy"):
        spent = [0] + [step["generated_tokens"] for step in metrics(str(folder / f"seed-5/tiny/ipd/{arm}-5"))]
        assert spent[-2] < 150 <= spent[-1]
    assert "branchy" in (folder / "curves.svg").read_text()
    assert r"reward\_vs\_defector" in (folder / "results.md").read_text()
    assert json.loads(cli(*command)) == results
    plan = json.loads(cli(*command, "--seeds=3", "--dry-run"))
    assert [cell["state"] for cell in plan] == ["done"] * 6 + ["to do"] * 3


@pytest.mark.slow
def test_a_study_of_equal_games_with_play_across_seeds_and_games_needed(cli, quick, study_file, tmp_path):
    wanted = {"across": {"matchup": "across seeds"}, "at_once": {"reach": -99}, "never": {"reach": 99}}
    wanted |= {"last": {"training": True}, "in_training": {"training": True, "reach": -99}}
    settings = {"online": {"steps": 3}, "chat": {"legal_only": True}}
    file = study_file(share_sft=True, settings=settings, arms={"ppo": {}}, metrics=wanted, compare_with=[])
    results = json.loads(cli("study", file, *quick, "--jobs=1", "--json"))
    assert figure(results, metric="at_once")["mean"] == 0
    assert figure(results, metric="never")["mean"] == 3 * 4
    steps = [step for seed in (0, 1) for step in metrics(tmp_path / f"runs/studies/mine/seed-0/tiny/ipd/ppo-{seed}")]
    assert figure(results, metric="last")["mean"] == pytest.approx(sum(step["reward"] for step in steps) / 6)
    assert figure(results, metric="in_training")["mean"] == 3 * 4  # the running mean needs its steps first
    games = tmp_path.glob("runs/studies/mine/seed-0/tiny/ipd/cross-play/*/*/episodes.jsonl")
    episodes = [(file.parents[1].name, episode) for file in games for episode in load_episodes(file)]
    assert {frozenset(seat.player for seat in e.seats) for _, e in episodes} == {frozenset({"ppo-0", "ppo-1"})}
    # Each game counts for one seat, which its id names.
    rewards = [e.reward(s.role) for own, e in episodes for s in e.seats if s.player == own and f"/{s.role}/" in e.id]
    assert figure(results, metric="across")["mean"] == pytest.approx(sum(rewards) / len(rewards) / 3)  # for each round


@pytest.mark.slow
def test_a_series_runs_each_of_its_studies(cli, refused, quick, study_file, tmp_path):
    study_file(arms={"sft": {}}, compare_with=[]).rename(tmp_path / "first.yaml")
    study_file(arms={"sft": {}}, compare_with=[], task="RSA", settings={}, metrics={"reward": {}})
    (tmp_path / "both.yaml").write_text("studies: [first.yaml, mine.yaml]")
    command = [*quick, "--seeds=1", "--jobs=1", "--json"]
    rows = json.loads(cli("study", tmp_path / "both.yaml", *command))
    alone = json.loads(cli("study", tmp_path / "mine.yaml", *command))
    assert rows[0]["study"] == "first"
    assert [row for row in rows if row["study"] != "first"] == [row | {"study": "mine"} for row in alone]
    (tmp_path / "both.yaml").write_text("studies: [first.yaml, first.yaml]")
    assert "different names" in refused("study", tmp_path / "both.yaml", *command)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics": {"across": {"matchup": "across seeds"}}}, "needs `share_sft: true`"),
        ({"arms": {"pppo": {}}, "compare_with": []}, "Did you mean ppo?"),
        ({"arms": {"ppo": {"settings": {"online": {"tokens": 9}}}}}, "online.tokens, which all arms must share"),
        ({"settings": {}}, "set online.tokens"),
        ({"settings": {"trian": {"beta": 0}}}, "mine.yaml: unknown setting 'trian.beta'"),
    ],
)
def test_mistakes_in_a_study(refused, quick, study_file, tmp_path, changes, message):
    assert message in refused("study", study_file(**changes), *quick)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("name", sorted({path.stem for path in shipped("configs/studies").glob("*.yaml")} - {"paper"}))
@pytest.mark.slow
def test_the_shipped_studies_can_be_planned(cli, tmp_path, name):
    studies = find_studies(name).values()
    plan = json.loads(cli("study", name, "--dry-run", "--json", f"--out={tmp_path}"))
    assert len(plan) == sum(study.seeds * len(study.arms) for study in studies)
    assert min(study.seeds for study in studies) >= (3 if name == "grid" else 5)  # which is only an example
    for settings in (part.settings for study in studies for part in (study, *study.arms.values())):
        assert dict(flatten(settings)).get("foresight.eta", 0.3) >= 0.1
