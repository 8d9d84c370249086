"""The server behind `foresight view`."""

import os
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from foresight.episode import GAMES_FOLDER
from foresight.errors import UserError
from foresight.io import Section
from foresight.io.files import Record
from foresight.io.manifest import METRICS
from foresight.runtime.progress import log
from foresight.web.index import PAGE, Filter, Index
from foresight.web.inputs import query
from foresight.web.runs import Found, Runs, curves
from foresight.web.server import Server

INDEX = ".viewer-index-1.sqlite"
"""The index of games is kept under this name in the runs folder."""
_PAGE_FOLDER = Path(__file__).with_name("page")


class _Number(Section):
    number: int = Field(ge=0, lt=2**63)


class _Viewer:
    """This reads a runs folder for the page, and has a method for each route."""

    def __init__(self, root: Path, playable: bool) -> None:
        self.runs, self.playable = Runs(root), playable
        writable = os.access(root, os.W_OK) and not (root / INDEX).is_symlink()
        if not writable:
            log.warning("%s cannot be written, so the index of its games is not kept.", root / INDEX)
        self.index = Index(root, root / INDEX if writable else "")

    def overview(self) -> Record:
        """List every run with its stages."""
        runs = [{"name": name, "stages": [*map(self._stage, stages)]} for name, stages in self.runs.scan().items()]
        return {"folder": self.runs.root.name, "runs": runs, "playable": self.playable}

    def _stage(self, found: Found) -> Record:
        facts = {"name": self.runs.name(found.folder), "kind": found.kind, "state": found.state}
        holds = {"curves": bool(found.file(METRICS)), "games": bool(found.episode_files)}
        return facts | holds | {"settings": found.manifest.settings if found.manifest else {}, "problem": found.problem}

    def curves(self, stage: str = "") -> Record:
        """Return a stage's metrics by step."""
        return curves(self.runs.stage(stage))

    def results(self, run: str = "") -> Record:
        """Return the evaluation results of a run."""
        return {"results": [r for found in self.runs.stages_of(run) for r in self.runs.results(found)]}

    def games(self, wanted: Annotated[Filter, query(Filter)]) -> Record:
        """Return one page of the games that match a filter."""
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

    def game(self, wanted: Annotated[_Number, query(_Number)]) -> Record:
        """Return one game for replay, without its tokens."""
        episode, path = self.index.episode(wanted.number)
        return episode.model_dump(exclude={"turns": {"__all__": {"tokens"}}}) | {"stage": self._stage_of(path)}

    def _stage_of(self, file: Path) -> str:
        return self.runs.name(file.parents[file.parent.name in ("work", GAMES_FOLDER)])


def viewer(folder: Path, host: str, port: int, play: APIRouter | None = None) -> Server:
    """Return a server for the page over the runs in `folder`. With the routes `play`, the page also offers a game."""
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the --out of your runs.")
    reader, routes = _Viewer(folder.resolve(), playable=play is not None), APIRouter()
    reader.runs.scan()
    routes.get("/api/runs")(reader.overview)
    routes.get("/api/curves")(reader.curves)
    routes.get("/api/results")(reader.results)
    routes.get("/api/games")(reader.games)
    routes.get("/api/game")(reader.game)
    if play is not None:
        routes.include_router(play)
    return Server(routes, host, port, page=_PAGE_FOLDER)
