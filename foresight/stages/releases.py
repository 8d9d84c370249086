"""Presets improve from release to release, and a stored run goes on with those that it began with."""

from dataclasses import replace
from pathlib import Path

from foresight.config.loading import Choices
from foresight.io.files import shipped
from foresight.io.manifest import MANIFEST, PACKAGE, read_manifest
from foresight.runtime.progress import notice_once


def as_begun(choices: Choices, folder: Path) -> Choices:
    """Returns the choices with the presets of the earliest release that made a stage in this folder."""
    manifests = (
        read_manifest(path.parent) for pattern in ("*", "*/*") for path in folder.glob(f"{pattern}/{MANIFEST}")
    )
    versions = {manifest.versions.get(PACKAGE, "") for manifest in manifests if manifest}
    kept = sorted(shipped("configs/presets").glob("[0-9]*/"), key=lambda path: [*map(int, path.name.split("."))])
    for release in (path.name for path in kept if any(version.startswith(f"{path.name}.") for version in versions)):
        notice_once(f"{folder} began under release {release}, and keeps its presets. For today's, use another --out.")
        return replace(choices, release=release)
    return choices
