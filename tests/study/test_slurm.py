import json
import sys

import pytest

from foresight.study.slurm import sbatch_options
from tests.runs import metrics, until
from tests.study import slurm

_CALLBACKS = """
import time
from pathlib import Path
from foresight.runtime import stopping

def wait_for_the_time_limit(step):
    mark = Path(__file__).with_name("training")
    if not mark.exists():
        mark.touch()
        while not stopping.requested():
            time.sleep(0.1)

def fail_until_mended(step):
    if not Path(__file__).with_name("mended").exists():
        raise OSError("the card fell out")
"""


def test_what_the_user_asks_of_sbatch_replaces_our_way_of_asking():
    asked = sbatch_options(["--gres=gpu:a100:1", "mem_per_gpu=60G", "exclusive"], on_a_gpu=True)
    ours = {"time": "04:00:00", "cpus-per-task": "8"}
    assert asked == ours | {"gres": "gpu:a100:1", "mem-per-gpu": "60G", "exclusive": True}


@pytest.mark.slow
@pytest.mark.skipif(not slurm.IS_AT_HAND, reason="it needs root, slurmctld and slurmd")
def test_a_study_on_slurm_outlasts_a_requeue_and_a_failed_cell(backbone, quick, tmp_path):
    (tmp_path / "hooks.py").write_text(_CALLBACKS)

    def arm(hook):
        return {"algo": "ppo", "settings": {"train": {"callbacks": [f"{tmp_path}/hooks.py:{hook}"]}}}

    arms = {"slow": arm("wait_for_the_time_limit"), "broken": arm("fail_until_mended")}
    settings = {"online": {"steps": 3}, "chat": {"legal_only": True}}
    plan = {"model": backbone("qwen3").base.location, "task": "IPD", "seeds": 1, "settings": settings, "arms": arms}
    (tmp_path / "mine.yaml").write_text(json.dumps(plan))
    with slurm.cluster(tmp_path / "slurm") as run:

        def foresight(*arguments):
            done = run(sys.executable, "-m", "foresight", *arguments, "--json")
            assert not done.returncode, done.stderr
            return {row["arm"]: row for row in json.loads(done.stdout) if "arm" in row}

        def queue():
            return dict(line.split() for line in run("squeue", "--noheader", "--format=%k %i").stdout.splitlines())

        study = "study", tmp_path / "mine.yaml", *quick, "--slurm", "time=30"
        assert {row["mean"] for row in foresight(*study).values()} == {None}
        until((tmp_path / "training").exists)
        (job,) = (number for name, number in queue().items() if "slow" in name)
        run("scancel", "--signal=USR2", job)  # as Slurm does before the time limit
        until(lambda: "Restarts=1" in run("scontrol", "show", "job", job).stdout and len(queue()) == 1)
        assert (tmp_path / "runs/studies/mine/seed-0/qwen3/ipd/slow-0/work/state.pt").exists()
        cells = foresight("status", tmp_path / "runs")
        assert (cells["slow"]["state"], cells["broken"]["state"]) == ("queued", "failed")
        assert cells["broken"]["problem"] == "OSError: the card fell out"

        (tmp_path / "mended").touch()
        foresight(*study)
        assert [number for name, number in queue().items() if "slow" in name] == [job]  # and no second one
        run("scontrol", "update", f"JobId={job}", "StartTime=now")  # or a requeued job would wait for two minutes
        until(lambda: not queue())
        rows = foresight(*study)
    assert rows["slow"]["mean"] == rows["broken"]["mean"] is not None
    assert [step["step"] for step in metrics(tmp_path / "runs/studies/mine/seed-0/qwen3/ipd/slow-0")] == [1, 2, 3]
