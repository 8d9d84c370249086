import io
import itertools
import json
import socket
from urllib.parse import urlencode

import pytest
from filelock import FileLock

from foresight.web.viewer import viewer
from tests.runs import lines
from tests.servers import call, started_by

pytestmark = pytest.mark.xdist_group("web")

RUN = "tiny/wordtaboo"


def ask(server, route, **query):
    status, content = call(server, f"/api/{route}?{urlencode(query)}")
    assert status == 200, content
    return content


def states(server):
    return {stage["name"]: stage["state"] for run in ask(server, "runs")["runs"] for stage in run["stages"]}


def test_filters_agree_with_a_plain_search(runs):
    games = lines(runs / RUN / "episodes" / "episodes.jsonl")
    word = max((w for game in games for turn in game["turns"] for w in turn["text"].split() if w.isalpha()), key=len)

    def fits(game, outcome, role, text):
        seats = [seat for seat in game["seats"] if not role or (seat["learner"] and seat["role"] == role)]
        said = (turn["text"].lower() for turn in game["turns"] for seat in seats if turn["role"] == seat["role"])
        return outcome in ("", game["outcome"]) and seats and (not text or any(text.lower() in line for line in said))

    with started_by("view", runs) as server:
        for outcome, role, text in itertools.product(
            ["", games[0]["outcome"]], ["", "defender"], ["", word.upper(), "%"]
        ):
            found = ask(server, "games", run=RUN, stage=f"{RUN}/episodes", outcome=outcome, role=role, text=text)
            assert [game["id"] for game in found["games"]] == [g["id"] for g in games if fits(g, outcome, role, text)]
        assert {game["stage"] for game in ask(server, "games", run=RUN, iteration=3)["games"]} == {f"{RUN}/ppo-online"}
        first = [
            game["id"] for game in ask(server, "games", run=RUN, iteration=1)["games"] if "online" not in game["stage"]
        ]
        assert first == [game["id"] for game in games]  # once, though the update has stored them too


def test_a_stage_is_seen_to_run_and_a_changed_file_is_indexed_again(runs):
    folder = runs / RUN / "episodes"
    with started_by("view", runs) as server:
        assert set(states(server).values()) == {"done"}
        old = ask(server, "games", run=RUN, stage=f"{RUN}/episodes")["games"]
        manifest = json.loads((folder / "manifest.json").read_text())
        (folder / "manifest.json").write_text(json.dumps(manifest | {"finished": False}))
        (folder / "episodes.jsonl").write_text(json.dumps(lines(folder / "episodes.jsonl")[-1]) + "\n")
        assert call(server, f"/api/game?stage={old[0]['stage']}&id={old[0]['id']}")[0] == 400
        assert [game["id"] for game in ask(server, "games", run=RUN, stage=f"{RUN}/episodes")["games"]] == [
            old[-1]["id"]
        ]
        assert states(server)[f"{RUN}/episodes"] == "cut off"
        with FileLock(folder / ".lock"):
            assert states(server)[f"{RUN}/episodes"] == "running"
        (folder / "manifest.json").write_text("{")
        assert states(server)[f"{RUN}/episodes"] == "unreadable"


def test_nothing_outside_the_folder_is_read(runs, tmp_path):
    outside = (runs / RUN / "fopo").rename(tmp_path / "outside")
    (runs / RUN / "fopo").symlink_to(outside)
    (runs / RUN / "sft" / "metrics.jsonl").unlink()
    (runs / RUN / "sft" / "metrics.jsonl").symlink_to(outside / "metrics.jsonl")
    with started_by("view", runs) as server:
        assert not any("/fopo" in name for name in states(server) if "eval" not in name and "cross" not in name)
        assert ask(server, "curves", stage=f"{RUN}/sft") == {}
        for stage in ("../outside", outside, f"{RUN}/fopo"):
            assert call(server, f"/api/curves?stage={stage}")[0] == 400
        assert call(server, "/../outside/manifest.json")[0] == 404


@pytest.mark.parametrize("command", [["view"], ["play", "--web"], ["serve"]])
def test_every_server_guards_itself(runs, quick, refused, monkeypatch, command):
    arguments = [*command, runs] if command == ["view"] else [*command, "tiny", "WordTaboo", *quick]
    route = "/v1/models" if command == ["serve"] else "/api/runs"
    posts = {"view": [], "play": ["/api/play/start", "/api/play/move"], "serve": ["/v1/chat/completions"]}
    monkeypatch.delenv("FORESIGHT_TOKEN", raising=False)
    assert "FORESIGHT_TOKEN" in refused(*arguments, "--host=127.0.0.2", "--port=0")
    with started_by(*arguments) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert call(server, route)[0] == 200
        assert [call(server, route, **{name: "http://site.invalid"})[0] for name in ("Host", "Origin")] == [403, 403]
        for post in posts[command[0]]:
            assert call(server, post, "", **{"Content-Length": "9999999"})[0] == 413
    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    with started_by(*arguments) as server:
        tokens = ("", "Bearer wrong", "Bearer sesame")
        assert [call(server, route, Authorization=token)[0] for token in tokens] == [401, 401, 200]


def test_a_person_is_never_sent_the_other_seats_secret_and_a_move_counts_once(runs, quick):
    with started_by("play", "tiny", "WordTaboo", *quick, "--web", "--seed=0") as server:
        sent = [call(server, "/api/play/start", {"role": "defender"})[1]]
        while "outcome" not in sent[-1]:
            assert not (runs / RUN / "play").exists()  # so the viewer cannot show it either
            move = {"game": sent[-1]["game"], "turn": len(sent) - 1, "text": "Hm."}
            sent.append(call(server, "/api/play/move", move)[1])
            assert call(server, "/api/play/move", move) == (200, sent[-1])  # as after a reply that was lost
    (saved,) = (game for file in (runs / RUN / "play" / "games").iterdir() for game in lines(file))
    secret, own = saved["instance"]["data"]["target_word"], [t for t in saved["turns"] if t["role"] == "defender"]
    assert len(sent) > 1
    assert secret in saved["turns"][0]["observation"]
    assert f" {secret}" not in json.dumps(sent)
    assert sent[-1]["past"] == [{"observation": turn["observation"], "text": "Hm."} for turn in own]


def test_play_in_the_terminal(runs, quick, cli, refused, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("Think of anything.\n" * 9))
    assert "attacker: Think of anything." in cli("play", "tiny", "WordTaboo", *quick, "--role=Attacker", "--games=2")
    games = [game for file in (runs / RUN / "play" / "games").iterdir() for game in lines(file)]
    assert [[seat["player"] for seat in game["seats"]] for game in games] == [["human", "ppo-online"]] * 2
    assert "Did you mean defender?" in refused("play", "tiny", "WordTaboo", *quick, "--role=defendr")


def test_a_client_that_never_ends_its_headers_is_hung_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr("foresight.web.server._HEADER_SECONDS", 0.2)
    with (
        viewer(tmp_path, "127.0.0.1", 0) as server,
        socket.create_connection(server.socket.getsockname(), 10) as client,
    ):
        client.sendall(b"GET /api/runs HTTP/1.1\r\nHost: loc")
        assert client.recv(100) == b""
