"""A preset's recipes give way to a user's choices, and a stored run keeps the presets that it began with."""

import json

import pytest

from foresight.config.loading import Choices
from foresight.io import read_yaml
from foresight.io.files import shipped
from tests.runs import ROOT


def planned(cli, out):
    stages = json.loads(cli("train", "tiny", "RSA", "--preset=cpu", f"--out={out}", "--dry-run", "--json"))
    return {key: value for stage in stages for key, value in stage["settings"].items()}


@pytest.mark.parametrize(("version", "keeps"), [("0.1.0", True), ("0.10.0", False), ("0.2.0", False)])
def test_the_release_of_a_folders_manifests_chooses_its_presets(cli, tmp_path, version, keeps):
    today = planned(cli, tmp_path)
    folder = tmp_path / "tiny/rsa/other"
    folder.mkdir(parents=True)
    manifest = json.loads(next((ROOT / "tests/fixtures/format-1").rglob("sft/manifest.json")).read_text())
    manifest["versions"]["foresight-optim"] = version
    (folder / "manifest.json").write_text(json.dumps(manifest))
    found = planned(cli, tmp_path)
    old = next(
        c for c in read_yaml(shipped("configs/presets/0.1/cpu.yaml"))["cases"] if c["when"] == {"model": ["tiny"]}
    )
    assert (found["tiny.steps"] == old["tiny"]["steps"] and found["play.roles"] == []) == keeps
    assert (found == today) != keeps


def resolved(task, *assignments):
    return Choices(task, "tiny", "cpu", assignments=assignments).resolve("ppo")[0]


def test_the_recipe_for_rsa_gives_way_as_a_whole_to_a_users_own_partners():
    recipe, own = resolved("RSA"), resolved("RSA", "play.frozen_share=0.5")
    assert (list(recipe.play.roles), recipe.play.scripted_share, recipe.train.hold) == (["speaker"], 1, 0.03)
    assert (list(own.play.roles), own.play.scripted_share, own.train.hold) == ([], 0, 0)
    assert own.reward.decay == recipe.reward.decay == 1


def test_an_adapter_on_tiny_gets_a_base_model_that_it_can_learn_from():
    recipe, adapter = resolved("RSA"), resolved("RSA", "sft.lora_rank=16")
    assert recipe.sft.muon_rate and not adapter.sft.muon_rate
    assert adapter.tiny.steps > 10 * recipe.tiny.steps


def test_a_mixture_of_games_does_not_get_the_roles_of_one_of_them():
    assert not resolved("RSA+WordTaboo").play.roles
