"""The server behind `foresight view`."""

import os
from pathlib import Path

from pydantic import Field

from foresight.episode import GAMES_FOLDER
from foresight.errors import UserError
from foresight.io import Section, parse
from foresight.io.files import Record
from foresight.io.manifest import METRICS
from foresight.runtime.progress import log
from foresight.web.index import PAGE, Filter, Index
from foresight.web.runs import Found, Runs, curves
from foresight.web.server import Asset, JsonServer, Routes

INDEX = ".viewer-index-1.sqlite"
_PAGE_FOLDER = Path(__file__).with_name("page")
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _Number(Section):
    number: int = Field(ge=0, lt=2**63)


class _Viewer:
    def __init__(self, root: Path, playable: bool) -> None:
        self.runs, self.playable = Runs(root), playable
        writable = os.access(root, os.W_OK) and not (root / INDEX).is_symlink()
        if not writable:
            log.warning("%s cannot be written, so the index of its games is not kept.", root / INDEX)
        self.index = Index(root, root / INDEX if writable else "")

    def overview(self, _: Record) -> Record:
        runs = [{"name": name, "stages": [*map(self._stage, stages)]} for name, stages in self.runs.scan().items()]
        return {"folder": self.runs.root.name, "runs": runs, "playable": self.playable}

    def _stage(self, found: Found) -> Record:
        facts = {"name": self.runs.name(found.folder), "kind": found.kind, "state": found.state}
        holds = {"curves": bool(found.file(METRICS)), "games": bool(found.episode_files)}
        return facts | holds | {"settings": found.manifest.settings if found.manifest else {}, "problem": found.problem}

    def curves(self, query: Record) -> Record:
        return curves(self.runs.stage(query.get("stage", "")))

    def results(self, query: Record) -> Record:
        return {"results": [r for found in self.runs.stages_of(query.get("run", "")) for r in found.results]}

    def games(self, query: Record) -> Record:
        wanted = parse(Filter, query, "The request")
        stages = [s for s in self.runs.stages_of(wanted.run) if wanted.stage in (None, self.runs.name(s.folder))]
        found = self.index.search([path for stage in stages for path in stage.episode_files], wanted)
        games = [*map(self._summary, found.pop("numbers"))]
        return found | {"games": games, "page": PAGE}

    def _summary(self, number: int) -> Record:
        episode, path = self.index.episode(number)
        return {
            "number": number,
            "id": episode.id,
            "stage": self._stage_of(path),
            "outcome": episode.outcome,
            "turns": len(episode.turns),
            "rewards": {seat.role: episode.reward(seat.role) for seat in episode.seats},
            "opening": " / ".join(turn.text for turn in episode.turns[:3])[:200],
        }

    def game(self, query: Record) -> Record:
        episode, path = self.index.episode(parse(_Number, query, "The request").number)
        return episode.model_dump(exclude={"turns": {"__all__": {"tokens"}}}) | {"stage": self._stage_of(path)}

    def _stage_of(self, file: Path) -> str:
        return self.runs.name(file.parents[file.parent.name in ("work", GAMES_FOLDER)])


def viewer(folder: Path, host: str, port: int, play: Routes | None = None) -> JsonServer:
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the --out of your runs.")
    its = _Viewer(folder.resolve(), playable=bool(play))
    its.runs.scan()
    reads = {"runs": its.overview, "curves": its.curves, "results": its.results, "games": its.games, "game": its.game}
    assets = {f"/{f.name}": Asset(f.read_bytes(), f"{_KINDS[f.suffix]}; charset=utf-8") for f in _PAGE_FOLDER.iterdir()}
    routes = {f"GET /api/{name}": route for name, route in reads.items()}
    return JsonServer({**routes, **(play or {})}, host, port, assets | {"/": assets["/index.html"]})
