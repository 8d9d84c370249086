"""What all the servers share: guards, errors, starting and stopping."""

import os
import signal
import socket
import subprocess
import sys
from typing import Annotated

import httpx
import pytest
from fastapi import APIRouter
from pydantic import BaseModel

from foresight.web.guards import json_body
from foresight.web.server import Server
from tests.servers import call, started_by

FORESIGHT = [sys.executable, "-c", "import sys; from foresight.cli.main import main; sys.exit(main())"]


class Note(BaseModel):
    text: str


def measure(note: Annotated[Note, json_body(Note)]):
    return {"length": len(note.text)}


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv("FORESIGHT_TOKEN", raising=False)


@pytest.fixture
def server():
    routes = APIRouter()
    routes.post("/measure")(measure)
    routes.get("/fail")(lambda: 1 / 0)
    with Server(routes, "127.0.0.1", 0) as server:
        yield server


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_have_one_megabyte_and_no_more(client, chunked):
    def post(size):
        body = b'{"text": "abc"}'.ljust(size)
        response = client.post("/measure", content=iter([body[:999], body[999:]]) if chunked else body)
        assert ("Content-Length" not in response.request.headers) == chunked
        return response.status_code, response.json()

    assert post(2**20) == (200, {"length": 3})
    assert post(2**20 + 1) == (413, {"error": "A request may have at most 1048576 bytes."})


def test_a_body_is_json_whatever_its_content_type(server):
    for kind in ("text/plain;charset=UTF-8", "application/x-www-form-urlencoded"):
        assert call(server, "/measure", {"text": "abc"}, **{"Content-Type": kind}) == (200, {"length": 3})
    assert call(server, "/measure", {"text": "\ud800"}) == (400, {"error": "The request is not valid JSON."})
    assert call(server, "/measure", {}) == (400, {"error": "The request: text: Field required."})


def test_a_body_that_stalls_is_given_up(server, monkeypatch):
    monkeypatch.setattr("foresight.web.guards._TIMEOUT", 0.05)
    assert call(server, "/measure", "{", **{"Content-Length": "10"})[0] == 408


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json", "/measure", "/fail/"])
def test_an_unknown_path_or_method_gets_the_list_of_routes(server, path):
    assert call(server, path) == (404, {"error": "There is no such route. Use: POST /measure, GET /fail."})


def test_a_failure_is_logged_and_not_shown_to_the_client(server, caplog):
    assert call(server, "/fail") == (500, {"error": "The server failed. Its terminal says why."})
    server.stop()
    server.wait()  # the traceback is logged after the response is sent
    assert "ZeroDivisionError" in caplog.text


def test_every_response_has_the_security_headers(client):
    responses = [
        client.post("/measure", json={"text": ""}),
        client.get("/fail"),
        client.get("/nothing"),
        client.get("/nothing", headers={"Origin": "null"}),
    ]
    assert [response.status_code for response in responses] == [200, 500, 404, 403]
    for response in responses:
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        others = [response.headers[name] for name in ("X-Content-Type-Options", "Referrer-Policy", "Cache-Control")]
        assert others == ["nosniff", "same-origin", "no-store"]


def test_only_the_pages_own_files_need_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    with started_by("view", tmp_path) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        assert "<title>Foresight</title>" in client.get("/").text
        assert "javascript" in client.get("/app.js").headers["Content-Type"]
        assert [client.get(path).status_code for path in ("/api/runs", "/nothing")] == [401, 401]
        assert client.get("/", headers={"Host": "site.invalid"}).status_code == 403
        assert call(server, "/../viewer.py", Authorization="Bearer sesame")[0] == 404
        assert call(server, "/app.js", {}, Authorization="Bearer sesame")[0] == 404


def test_on_another_address_a_server_answers_to_numbers_and_its_own_names(tmp_path, monkeypatch):
    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    with started_by("view", tmp_path, "--host=127.0.0.2") as server:
        names = ("127.0.0.2:80", "localhost", socket.gethostname(), "site.invalid")
        statuses = [call(server, "/api/runs", Host=name, Authorization="Bearer sesame")[0] for name in names]
    assert statuses == [200, 200, 200, 403]


def test_a_folder_whose_name_is_not_utf8_is_listed(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    with started_by("view", folder) as server:
        assert call(server, "/api/runs") == (
            200,
            {"folder": folder.name, "runs": [], "playable": False, "launchable": False},
        )


def test_a_port_that_is_taken_or_impossible_is_a_users_mistake(refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70_000):
            assert "--port" in refused("host", "IPD", f"--port={port}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.slow
def test_a_signal_ends_a_server_silently_while_a_client_is_connected(number):
    with subprocess.Popen(
        [*FORESIGHT, "host", "IPD", "--port=0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        try:
            url = httpx.URL(process.stdout.readline().strip())
            with socket.create_connection((url.host, url.port)) as stalled:
                stalled.sendall(b"POST /reset HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n{")
                assert httpx.get(url.join("/contract"), trust_env=False).json()["name"] == "IPD"
                process.send_signal(number)
                assert (process.communicate(timeout=20), process.returncode) == (("", ""), 0)
        finally:
            process.kill()
