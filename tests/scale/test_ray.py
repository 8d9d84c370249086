import json
from importlib import resources

import jsonschema
import pytest
import yaml

from foresight.cli.main import main
from foresight.runtime.cores import usable_cores
from tests.runs import ROOT, as_flags, distance, lines, metrics, quick_flags, run_sealed
from tests.scale.workers import steady_adam

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]

_STUDY = {
    "task": "IPD",
    "seeds": 2,
    "settings": {"online": {"tokens": 60}, "chat": {"legal_only": True}},
    "arms": {"fopo": {}},
}


@pytest.fixture(scope="module")
def runs(backbone, tmp_path_factory):
    """Each job's folder after one process did it, and after two Ray workers did."""
    folder, policy = tmp_path_factory.mktemp("ray"), backbone("qwen3")
    (folder / "mine.yaml").write_text(yaml.safe_dump(_STUDY))

    def commands(out, *flags):
        start = [policy.base.location, f"--from={policy.checkpoint}"]
        flags = [*quick_flags(folder / out), *flags]
        games = ["episodes", *start, "WordTaboo", *flags, *as_flags({"play.games": 7, "runtime.parallel_games": 2})]
        league = {"chat.legal_only": "true", "league.snapshot_every": 1, "play.plays": 2, "online.keep": "last"}
        online = ["train", *start, "IPD", *flags, "--online", "--league", *as_flags(league)]
        return [
            ["study", str(folder / "mine.yaml"), *flags, "--jobs=1"],
            # The workers that play keep their cores until the process ends, so tasks come first.
            ["evolve", policy.base.location, "foresight", *flags, "--generations=1", "--set=chat.reply_tokens=2"],
            games,
            [*online, "--set=runtime.parallel_games=2"],
            [*online, "--set=online.lag=1", "--name=lagging"],
            "kill",
            [*games, "--name=killed"],
        ]

    with steady_adam():
        assert [main(command) for command in commands("alone")[:5]] == [0] * 5
    done = run_sealed(ROOT / "tests/scale/workers.py", json.dumps(commands("ray", "--distribute=2")))
    assert "killed a worker" in done.stderr
    assert ("they take turns" in done.stderr) == (usable_cores() < 3)  # the trainer and each worker have a thread
    return folder / "alone", folder / "ray"


@pytest.mark.parametrize("name", ["episodes", "killed"])
def test_two_workers_play_the_games_of_one_process_each_once(runs, name):
    alone, ray = (out / "qwen3" / "wordtaboo" for out in runs)
    expected, found = lines(alone / "episodes" / "episodes.jsonl"), lines(ray / name / "episodes.jsonl")
    logprobs = [
        [
            logprob
            for game in games
            for turn in game["turns"]
            if turn["tokens"]
            for logprob in turn["tokens"].pop("logprobs")
        ]
        for games in (expected, found)
    ]
    assert found == expected
    assert logprobs[1] == pytest.approx(logprobs[0], abs=1e-4)
    assert len({game["id"] for game in found}) == len(found) == 7


def test_workers_give_programs_the_scores_of_one_process(runs):
    alone, ray = (lines(out / "qwen3/evolve-foresight/search/search.jsonl") for out in runs)
    assert ray == alone
    assert ray[0]["fitness"] > 0


@pytest.mark.parametrize("name", ["fopo-online", "lagging"])
def test_workers_follow_an_online_learner_and_its_league(runs, name):
    alone, ray = (out / "qwen3" / "ipd" / name for out in runs)
    assert max(step["sampler_gap"] for step in metrics(ray)) < 1e-4
    assert distance(alone, ray) < 1e-5


def test_a_study_on_workers_gives_the_same_table(runs):
    alone, ray = (json.loads((out / "studies" / "mine" / "results.json").read_text()) for out in runs)
    assert ray == alone


def test_the_example_cluster_file_fits_rays_schema():
    schema = json.loads((resources.files("ray") / "autoscaler" / "ray-schema.json").read_text())
    cluster = yaml.safe_load((ROOT / "configs/ray/cluster.yaml").read_text())
    jsonschema.validate(cluster, schema)
    assert cluster["head_node_type"] in cluster["available_node_types"]
