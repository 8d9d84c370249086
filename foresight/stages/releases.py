"""Presets and machines change, and a stored run goes on with the presets and the precision that it began with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foresight.config.loading import Choices
from foresight.io.files import shipped
from foresight.io.manifest import MANIFEST, PACKAGE, Manifest, read_manifest
from foresight.runtime.progress import notice_once

_CPU_BFLOAT16 = "runtime.cpu_bfloat16"


def as_begun(choices: Choices, model_folder: Path) -> Choices:
    """Returns the choices with the presets and the precision of the model's run on the task, if one has begun."""
    folder = model_folder / choices.resolve()[1].folder
    found = (read_manifest(path.parent) for pattern in ("*", "*/*") for path in folder.glob(f"{pattern}/{MANIFEST}"))
    manifests = [manifest for manifest in found if manifest]
    return _with_precision(_with_presets(choices, manifests, folder), manifests)


def _with_presets(choices: Choices, manifests: Sequence[Manifest], folder: Path) -> Choices:
    """They are those of the earliest release that made a stage."""
    versions = {manifest.versions.get(PACKAGE, "") for manifest in manifests}
    kept = sorted(shipped("configs/presets").glob("[0-9]*/"), key=lambda path: [*map(int, path.name.split("."))])
    for release in (path.name for path in kept if any(version.startswith(f"{path.name}.") for version in versions)):
        notice_once(f"{folder} began under release {release}, and keeps its presets. For today's, use another --out.")
        return replace(choices, release=release)
    return choices


def _with_precision(choices: Choices, manifests: Sequence[Manifest]) -> Choices:
    """Switches `runtime.cpu_bfloat16` off for a run in float32, so that its manifests tell the next command."""
    config = choices.resolve()[0]
    if not config.runtime.cpu_bfloat16:
        return choices
    if manifests:
        takes_it = any(manifest.runtime.get(_CPU_BFLOAT16) for manifest in manifests)
    else:
        from foresight.runtime.devices import cpu_has_bfloat16

        # Without an adapter training is in float32, so bfloat16 would only round the weights in play.
        takes_it = cpu_has_bfloat16() and config.runtime.precision != "float32" and config.sft.lora_rank > 0
    return choices if takes_it else choices.with_overrides({_CPU_BFLOAT16: False})
