"""A stored run keeps the presets that it began with."""

import json

import pytest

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
