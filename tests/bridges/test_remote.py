import asyncio
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from foresight.errors import UserError
from foresight.games.external.remote import remote_game
from foresight.web.games import game_server
from foresight.web.server import Server
from tests.games.tables import play_all, scripted, task_of
from tests.servers import call


def hosting(spec, *assignments):
    return game_server(task_of(spec, *assignments), "127.0.0.1", 0)


@pytest.mark.parametrize("spec", ["IPD", "Chameleon", "Pirate", "openspiel:leduc_poker"])
def test_a_game_plays_the_same_over_http(spec):
    local = play_all(spec, scripted, 3)
    lines = {(episode.id, seat.role): iter(episode.turns_of(seat.role)) for episode in local for seat in episode.seats}
    with hosting(spec) as server:
        remote = play_all(server.url, lambda ask: next(lines[ask.seat.split("/")[0], ask.role]).text, 3)
    assert [(e.turns, e.payoffs, e.outcome) for e in remote] == [(e.turns, e.payoffs, e.outcome) for e in local]


def test_the_server_explains_mistakes():
    with hosting("IPD") as server:
        game = call(server, "/reset", {"seed": 1})[1]["game"]
        move = {"game": game, "seat": "first", "text": "hm"}
        assert "exactly one of: cooperate; defect" in call(server, "/step", move)[1]["illegal"]
        assert call(server, "/step", move) == (409, {"error": "It is not that seat's turn. To move: second."})
        assert call(server, "/close", {"game": game})[0] == 200
        assert call(server, "/step", move)[0] == 404
        assert [call(server, "/reset", body)[0] for body in ({"seed": "x"}, "{", [], "[" * 100_000)] == [400] * 4
        assert call(server, "/reset", "", **{"Content-Length": "9999999"})[0] == 413
        assert call(server, "/reset", {"seed": 1}, Origin="http://site.invalid")[0] == 403
        assert call(server, "/reset", {"seed": 1}, Host="site.invalid")[0] == 403


def test_a_token_is_needed_beyond_loopback_and_checked_if_set(monkeypatch):
    monkeypatch.delenv("FORESIGHT_TOKEN", raising=False)
    with pytest.raises(UserError, match="FORESIGHT_TOKEN"):
        game_server(task_of("IPD"), "127.0.0.2", 0)
    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    with hosting("IPD") as server:
        assert call(server, "/reset", {"seed": 1})[0] == 401
        assert play_all(server.url, scripted)[0].outcome == "finished"


def answering(contract):
    routes = APIRouter()
    routes.get("/contract")(contract)
    return Server(routes, "127.0.0.1", 0)


def test_the_client_follows_no_redirect_and_uses_no_proxy(monkeypatch):
    with hosting("IPD") as real, answering(lambda: RedirectResponse(f"{real.url}/contract")) as detour:
        with pytest.raises(UserError, match="answered /contract with 307"):
            remote_game(detour.url)
        for name, value in {"http_proxy": detour.url, "all_proxy": detour.url, "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
        assert remote_game(real.url + "/").name == "remote-IPD"


def test_the_client_limits_the_size_of_an_answer_and_the_wait_for_it(monkeypatch):
    contract = json.dumps({"protocol": 1, "name": "big", "seats": ["only"]})
    with answering(lambda: Response(contract.rjust(2**24))) as server:
        assert remote_game(server.url).roles == ("only",)
    with answering(lambda: Response(contract.rjust(2**24 + 1))) as server, pytest.raises(UserError, match="not JSON"):
        remote_game(server.url)
    monkeypatch.setattr("foresight.games.external.remote._TIMEOUT", 0.05)
    with answering(lambda: time.sleep(0.5)) as server, pytest.raises(UserError, match=r"does not answer \(timed out"):
        remote_game(server.url)


def test_a_bad_address_or_token_is_explained_and_the_token_not_shown(monkeypatch):
    with pytest.raises(UserError, match="port"):
        remote_game("http://127.0.0.1:eighty")
    with hosting("IPD") as server:
        with pytest.raises(UserError, match="no credentials"):
            remote_game(server.url.replace("//", "//:sesame@"))
        monkeypatch.setenv("FORESIGHT_TOKEN", "sesame\n")
        with pytest.raises(UserError, match="FORESIGHT_TOKEN") as caught:
            remote_game(server.url)
    assert "sesame" not in str(caught.value)


def test_no_http_library_is_imported_before_it_is_needed():
    code = "import sys, foresight.api, foresight.cli.main, foresight.games.finder; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "foresight.games.external.remote" in modules
    assert not {"fastapi", "httpx", "uvicorn"} & set(modules)


def test_training_against_a_server(cli, quick):
    with hosting("IPD", "matrix.rounds=2") as server:
        folder = Path(cli("train", "tiny", server.url, *quick, "--online", "--set=chat.legal_only=true").strip())
    steps = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert folder.parent.name == "remote-ipd"
    assert all(step["foresight_size"] > 0 and step["sampler_gap"] < 1e-4 for step in steps)


def test_when_the_server_vanishes_finished_games_are_kept(cli, refused, quick):
    flags = [*quick, "--set=chat.legal_only=true", "--set=runtime.parallel_games=2", "--set=play.scripted_share=0"]
    server, steps, playing = hosting("IPD", "matrix.rounds=1"), itertools.count(1), False

    @server.app.middleware("http")
    async def vanish_at_the_seventh_step(request, call_next):
        if playing and request.url.path == "/step" and next(steps) == 7:
            server.stop()
            while not await request.is_disconnected():
                await asyncio.sleep(0.01)
            return Response()
        return await call_next(request)

    with server:
        cli("sft", "tiny", server.url, *flags)
        playing = True
        assert "does not answer" in refused("episodes", "tiny", server.url, *flags)
    server, paths = hosting("IPD", "matrix.rounds=1"), []
    server.app.middleware("http")(lambda request, call_next: paths.append(request.url.path) or call_next(request))
    with server:
        folder = Path(cli("episodes", "tiny", server.url, *flags).strip())
    assert (paths.count("/reset"), len((folder / "episodes.jsonl").read_text().splitlines())) == (8 - 3, 8)
