"""The server behind `foresight view`."""

import os
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter

from foresight.episode import GAMES_FOLDER, Episode
from foresight.errors import UserError
from foresight.io import Record
from foresight.records.manifest import METRICS
from foresight.runtime import log
from foresight.web import figures
from foresight.web.guards import query
from foresight.web.hindsight import hindsight
from foresight.web.index import PAGE, Filter, Index
from foresight.web.runs import Found, Runs, curves
from foresight.web.server import Server

INDEX = ".viewer-index-2.sqlite"  # the index of games is kept under this name in the runs folder
_PAGE_FOLDER = Path(__file__).with_name("page")


class _Viewer:
    """Reads a runs folder for the page, and has a method for each route."""

    def __init__(self, root: Path, offers: Record) -> None:
        self.runs, self.offers = Runs(root), offers
        writable = os.access(root, os.W_OK) and not (root / INDEX).is_symlink()
        if not writable:
            log.warning("%s cannot be written, so the index of its games is not kept.", root / INDEX)
        self.index = Index(root, root / INDEX if writable else "")

    def overview(self) -> Record:
        """List every run with its stages."""
        runs = [self._run(name, stages) for name, stages in self.runs.scan().items()]
        return {"folder": self.runs.root.name, "runs": runs, **self.offers}

    def _run(self, name: str, stages: list[Found]) -> Record:
        study = self.runs.study_of(stages[0])
        return {"name": name, "stages": [*map(self._stage, stages)], "study": study and self.runs.name(study)}

    def _stage(self, found: Found) -> Record:
        facts = {"name": self.runs.name(found.folder), "kind": found.kind, "state": found.state}
        holds = {"curves": bool(found.file(METRICS)), "games": bool(found.episode_files)}
        return facts | holds | {"settings": found.manifest.settings if found.manifest else {}, "problem": found.problem}

    def health(self, run: str = "") -> Record:
        """Return the verdict and the diagnostics of each of a run's stages."""
        return {self.runs.name(found.folder): figures.health(found) for found in self.runs.stages_of(run)}

    def curves(self, stage: str = "", x: str = "step") -> Record:
        """Return a stage's metrics by step, or by another metric."""
        return curves(self.runs.stage(stage), x)

    def results(self, run: str = "") -> Record:
        """Return the evaluation results of a run."""
        return figures.evaluation(self.runs, self.runs.stages_of(run))

    def study(self, run: str = "") -> Record:
        """Return the results of the study that a run belongs to."""
        if folder := self.runs.study_of(self.runs.stages_of(run)[0]):
            return figures.study(folder)
        raise UserError(f"{run} belongs to no study.")

    def evolution(self, stage: str = "") -> Record:
        """Return the programs of a search."""
        return figures.evolution(self.runs.stage(stage))

    def games(self, wanted: Annotated[Filter, query(Filter)]) -> Record:
        """Return one page of the games that match a filter."""
        stages = [s for s in self.runs.stages_of(wanted.run) if wanted.stage in (None, self.runs.name(s.folder))]
        stages = [s for s in stages if wanted.stage or s.kind != "update"]  # which has its iteration's games again
        found = self.index.search([path for stage in stages for path in stage.episode_files], wanted)
        games = [*map(self._summary, found.pop("numbers"))]
        return found | {"games": games, "page": PAGE}

    def _summary(self, number: int) -> Record:
        episode, path = self.index.episode(number)
        return {
            "id": episode.id,
            "stage": self._stage_of(path),
            "outcome": episode.outcome,
            "turns": len(episode.turns),
            "rewards": {seat.role: episode.reward(seat.role) for seat in episode.seats},
            "opening": " / ".join(turn.text for turn in episode.turns[:3])[:200],
        }

    def game(self, stage: str = "", id: str = "") -> Record:
        """Return one game for replay, without its tokens, and the other evaluations that have its like."""
        if (number := self.index.find(self.runs.stage(stage).episode_files, id)) is None:
            raise UserError(f"{stage} has no game {id!r}.")
        episode, _ = self.index.episode(number)
        told = episode.model_dump(exclude={"turns": {"__all__": {"tokens"}}})
        found = self.runs.stage(stage)
        return told | {"stage": stage, "likes": self._likes(episode, found)} | hindsight(episode, found.settings)

    def _likes(self, episode: Episode, own: Found) -> list[str]:
        """List the other checkpoints' evaluations in which the same instance was played with the same seed."""
        others = self.runs.beside(own) if own.kind == "eval" else []
        numbers = {self.runs.name(other.folder): self.index.find(other.episode_files, episode.id) for other in others}
        games = {name: self.index.episode(number)[0] for name, number in numbers.items() if number}
        return [name for name, game in games.items() if (game.instance, game.seed) == (episode.instance, episode.seed)]

    def _stage_of(self, file: Path) -> str:
        return self.runs.name(file.parents[file.parent.name in ("work", GAMES_FOLDER)])


def viewer(
    folder: Path, host: str, port: int, play: APIRouter | None = None, launch: APIRouter | None = None
) -> Server:
    """Return a server for the page over the runs in `folder`.

    With the routes `play`, the page also offers a game. With `launch` it starts runs, and always needs a token.
    """
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the --out of your runs.")
    reader, routes = _Viewer(folder.resolve(), {"playable": bool(play), "launchable": bool(launch)}), APIRouter()
    reader.runs.scan()
    routes.get("/api/runs")(reader.overview)
    for name in ("health", "curves", "results", "study", "evolution", "games", "game"):
        routes.get(f"/api/{name}")(getattr(reader, name))
    for more in filter(None, (play, launch)):
        routes.include_router(more)
    return Server(routes, host, port, page=_PAGE_FOLDER, own_token=bool(launch))
