"""Find the settings that a stored episode was played with, since an episode does not list them."""

import re
from pathlib import Path

from foresight.episode import GAMES_FOLDER, Episode
from foresight.games.taboo.game import Taboo
from foresight.io import Record, read_json
from foresight.records.manifest import MANIFEST, read_manifest

TURN_LIMIT = "taboo.max_turns"


def stage_settings(file: Path) -> Record:
    """Returns the settings of the stage that wrote a file of episodes, or nothing if its manifest is not there."""
    own = file.absolute().parent
    folder = own.parent if own.name in (GAMES_FOLDER, "work") else own
    found = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    ours = isinstance(found, dict) and "earlier_settings" in found  # other tools write manifests too
    manifest = read_manifest(folder) if ours else None
    return manifest.all_settings if manifest else {}


def stated_settings(episode: Episode) -> Record:
    """Returns what the episode's own rules state. An imported Taboo game has its own limit, not its stage's."""
    if episode.instance.game != Taboo.name or not episode.turns:
        return {}
    limit = re.search(r"\b([1-9]\d{0,5}) turns\b", episode.turns[0].observation)
    return {TURN_LIMIT: int(limit[1])} if limit else {}
