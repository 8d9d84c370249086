"""The page in Firefox, which is driven over its own Marionette protocol and needs no driver."""

import json
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from foresight.io import read_yaml
from tests.runs import until
from tests.servers import forwarded, started_by
from tests.web.conftest import MARKUP

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# It looks up no name, so that it reaches only 127.0.0.1.
_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.connectivity-service.enabled": False}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed"),
    pytest.mark.xdist_group("web"),
]


class Browser:
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self._read()
        self.do("NewSession")
        self.do("SetTimeouts", implicit=30_000)

    def _read(self):
        return json.loads(self.stream.read(int(b"".join(iter(lambda: self.stream.read(1), b":")))))

    def do(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, result = self._read()
        assert error is None, error
        return result.get("value")

    def find(self, xpath):
        """Waits for an element, and returns its id."""
        (found,) = self.do("FindElement", using="xpath", value=xpath).values()
        return found

    def click(self, text):
        self.do("ElementClick", id=self.find(f"//*[self::a or self::button][.='{text}']"))

    def type(self, name, text):
        self.do("ElementSendKeys", id=self.find(f"//*[@id='{name}']"), text=text)


@pytest.fixture
def firefox(tmp_path):
    profile = tmp_path / "profile"
    profile.mkdir()
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in _PREFERENCES.items()))
    port = profile / "MarionetteActivePort"
    with subprocess.Popen([FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]) as process:
        try:
            until(lambda: port.exists() and port.read_text())
            with closing(socket.create_connection(("127.0.0.1", int(port.read_text())), 120)) as connection:
                yield Browser(connection)
        finally:
            process.terminate()


def test_results_a_replay_and_a_new_arena_through_a_forwarded_port(firefox, runs):
    with started_by("view", runs, "--launch") as server, forwarded(server) as url:
        firefox.do("Navigate", url=f"{url}/?token={server.made_token}#tab=evaluation")
        firefox.find("//h2[.='Did it beat SFT?']")
        firefox.click("Curves")
        firefox.find("//*[starts-with(@aria-label, 'reward by step')]")
        firefox.click("Games")
        firefox.do("ElementClick", id=firefox.find("//a[@class='game']"))
        firefox.find("//li[@class='ending']")

        firefox.click("Scenarios")
        firefox.click("New scenario")
        firefox.type("scenario", "mine")
        firefox.type("rules", MARKUP)
        told = firefox.find("//div[@class='told'][contains(., '</b>')]")
        assert firefox.do("GetElementText", id=told).startswith(MARKUP)
        firefox.click("Save and launch")
        firefox.find("//pre[@id='command'][contains(., 'arenas/mine.yaml')]")
    assert read_yaml(runs / "scenarios/arenas/mine.yaml")["rules"] == MARKUP
