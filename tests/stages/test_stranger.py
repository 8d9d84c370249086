"""The default recipe for RSA, with fewer iterations, teaches something that holds beside a stranger."""

import json

import pytest

from foresight.api import load_episodes
from tests.runs import as_flags

pytestmark = pytest.mark.slow

# SFT stays whole: with less of it, `tiny` cannot read a board, and RL has nothing to build on.
_SHORTER = {"iterations": 4, "eval.split": "validation", "eval.cross_games": 0}


def test_the_speaker_gains_beside_a_script_that_it_has_never_met(cli, tmp_path):
    command = ["tiny", "RSA", "--preset=cpu", f"--out={tmp_path}", *as_flags(_SHORTER)]
    rows = json.loads(cli("eval", *command, "--checkpoint=sft", "--checkpoint=ppo", "--json"))
    (gain,) = (row for row in rows if (row["matchup"], row["metric"]) == ("speaker with rational", "gain_over_sft"))
    assert gain["low"] > 0

    before_evaluation = [*tmp_path.glob("data/rsa/*/sft.jsonl"), *tmp_path.rglob("episodes.jsonl")]
    before_evaluation = [file for file in before_evaluation if "eval" not in file.parts]
    met = {seat.player for file in before_evaluation for episode in load_episodes(file) for seat in episode.seats}
    assert "literal" in met
    assert "rational" not in met
