"""Launching runs and editing scenarios, with `view --launch`."""

import json
import re
import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from foresight.cli.main import main
from foresight.io import read_yaml
from foresight.web.launching.queue import FOLDER, Job, jobs_in
from tests.runs import metrics, until
from tests.servers import call, forwarded, started_by
from tests.web.conftest import MARKUP

ARENA = {"seats": [{"name": "Ann"}, {"name": "Bob"}]}
ORDER = {"model": "tiny", "task": "IPD", "preset": "smoke"}


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """Starts a viewer that may launch. It can `post` with its token, and no run outlives the test."""
    monkeypatch.delenv("FORESIGHT_TOKEN", raising=False)

    @contextmanager
    def start(*flags):
        with started_by("view", tmp_path / "runs", "--launch", *flags) as server:
            token = {"Authorization": f"Bearer {server.made_token}"}
            server.ask = lambda route, body=None, **headers: call(server, f"/api/{route}", body, **token, **headers)
            yield server

    yield start
    for job in jobs_in(tmp_path / "runs" / FOLDER):
        if job.alive:
            job.stop()


@pytest.mark.xdist_group("launch")
@pytest.mark.slow
def test_an_arena_is_made_trained_stopped_resumed_and_replayed(page, launcher, tmp_path):
    settings = {"chat.legal_only": "true", "chat.reply_tokens": "4", "tiny.steps": "2", "online.games": "2"}
    settings |= {"online.steps": "60", "online.validate_every": "0", "online.validation_games": "1"}
    folder = tmp_path / "runs/tiny/arena-haggle/ppo-online"
    with launcher() as server:
        page.goto(f"{server.url}/?token={server.made_token}#tab=scenarios")
        page.get_by_role("button", name="New scenario").click()
        assert "token" not in page.url
        page.get_by_label("Scenario name").fill("haggle")
        page.locator("#rules").fill(MARKUP)
        page.locator("#rounds").fill("1")
        page.locator('[id="seats.1.rules"]').fill("You would pay 9.")
        page.get_by_role("button", name="Add a moderator").click()
        page.get_by_label("scoring").fill("Who haggled well?")
        expect(page.locator("#preview .talk")).to_contain_text("reward")
        expect(page.locator("#preview")).to_contain_text("You are Moderator")
        told = page.locator(".told").all_text_contents()
        assert [(MARKUP in text, "would pay 9" in text) for text in told] == [
            (True, False),
            (True, True),
            (True, False),
        ]
        assert not page.locator("main img, main script").count()
        page.get_by_role("button", name="Save and launch").click()

        page.get_by_label("Algorithm").fill("ppo")
        page.get_by_label("Training").first.select_option("true")
        page.locator("#preset").select_option("smoke")
        for key, value in {"online.steps": "many", **settings}.items():
            page.get_by_label("Find a setting").fill(key)
            if key == "online.steps":
                page.locator(f'[id="set-{key}"]').fill("many")
                expect(page.locator("#check")).to_contain_text("online.steps")
                expect(page.locator("#start")).to_be_disabled()
            page.locator(f'[id="set-{key}"]').fill(value)
        expect(page.locator("#plan")).to_contain_text("It should fit.", timeout=240_000)
        command = shlex.split(page.locator("#command").text_content())
        page.get_by_role("button", name="Start").click()

        expect(page.locator("#log")).to_contain_text("online: writing", timeout=240_000)
        until(lambda: (folder / "metrics.jsonl").exists() and (folder / "metrics.jsonl").stat().st_size)
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#state")).to_have_text("stopped")
        expect(page.get_by_role("img", name="reward by step").first).to_be_visible()
        assert 0 < len(metrics(folder)) < 60
    with launcher() as server:
        page.goto(f"{server.url}/?token={server.made_token}#tab=queue")
        page.get_by_role("link", name="1. train tiny/arena-haggle").click()
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#state")).to_have_text("running")
    (job,) = jobs_in(tmp_path / "runs" / FOLDER)
    until(lambda: not job.alive)  # with no viewer at all
    with launcher() as server:
        page.goto(f"{server.url}/?token={server.made_token}#tab=queue&job=00001")
        expect(page.locator("#state")).to_have_text("done")
        expect(page.locator("#log")).to_contain_text("online: resuming")
        page.get_by_role("link", name="Its games").click()
        page.locator("a.game").first.click()
        expect(page.locator(".who").first).to_contain_text("Ann")
    assert [step["step"] for step in metrics(folder)] == list(range(1, 61))
    assert command[1:] == [part.replace(".launches/00001", "scenarios") for part in job.order["arguments"]]
    assert read_yaml(tmp_path / "runs/scenarios/arenas/haggle.yaml")["rules"] == MARKUP


@pytest.mark.xdist_group("web")
@pytest.mark.slow
def test_the_page_works_through_a_forwarded_port(page, launcher, runs):
    with launcher() as server, forwarded(server) as url:
        page.goto(f"{url}/?token={server.made_token}#tab=evaluation")
        expect(page.get_by_text("Did it beat SFT?")).to_be_visible()
        page.get_by_role("link", name="Curves").click()
        expect(page.get_by_role("img", name="reward by step").first).to_be_visible()
        page.get_by_role("link", name="Games").click()
        page.locator("a.game").first.click()
        expect(page.locator(".ending")).to_be_visible()

        page.get_by_role("link", name="Scenarios").click()
        page.get_by_label("Kind").select_option("StagHunt")
        page.get_by_role("button", name="New scenario").click()
        page.get_by_label("First seat's payoff for stag against hare").fill("-7")
        expect(page.locator(".told").first).to_contain_text("stag against hare: -7")
        page.get_by_label("Scenario name").fill("risky")
        with page.expect_event("dialog") as asked:
            page.get_by_role("link", name="Queue").click(no_wait_after=True)
        asked.value.dismiss()
        expect(page).to_have_url(re.compile("kind=StagHunt"))
        page.get_by_role("button", name="Save and launch").click()
        expect(page.locator("#command")).to_contain_text("StagHunt/risky.yaml")
    assert read_yaml(runs / "scenarios/StagHunt/risky.yaml")["matrix"]["payoffs"][0][1] == [-7, 3]


@pytest.mark.parametrize("kind", ["arenas", "IPD", "words"])
def test_a_queued_run_keeps_the_scenario_as_it_was(kind, launcher, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(Job, "start", lambda job, checked: started.append(checked))
    monkeypatch.setattr("foresight.web.launching.routes._about", lambda job: {})
    with launcher() as server:
        usual = server.ask("scenarios")[1]
        payoffs = {"matrix": {"payoffs": usual["matrices"]["IPD"]["usual_payoffs"]}}
        content = {"arenas": ARENA, "IPD": payoffs, "words": usual["lists"]["words"]}[kind]
        saved = server.ask("scenarios/save", {"kind": kind, "name": "mine", "content": content})[1]
        assert (saved["path"] in server.ask("launch")[1]["task"]) == (kind == "arenas")
        assert server.ask("launch/start", ORDER | saved["order"] | {"command": "episodes"})[0] == 200
    before = Path(saved["path"]).read_text()
    Path(saved["path"]).write_text("[")
    (copy,) = (tmp_path / "runs" / FOLDER).rglob("mine.*")
    assert copy.read_text() == before
    assert str(copy) in started[0].command
    assert main([*started[0].arguments, "--dry-run"]) == 0


def test_start_is_off_while_the_plan_is_refused(page, launcher):
    page.route("**/api/launch/plan", lambda request: request.fulfill(status=400, json={"error": "It cannot fit."}))
    with launcher() as server:
        page.goto(f"{server.url}/?token={server.made_token}#tab=launch")
        expect(page.locator("#plan")).to_have_text("It cannot fit.")
        expect(page.locator("#start")).to_be_disabled()


@pytest.mark.xdist_group("launch")
def test_runs_take_turns_and_a_failure_is_told(page, launcher, tmp_path):
    blocked = tmp_path / "runs/tiny/ipd/sft"
    blocked.mkdir(parents=True)
    (blocked / "notes.txt").write_text("A folder with files and no manifest is not overwritten.")
    with launcher() as server:
        jobs = [server.ask("launch/start", ORDER)[1]["job"] for _ in range(3)]
        assert server.ask("launch/stop", {"job": jobs[1]})[0] == 200
        first, second, third = jobs_in(tmp_path / "runs" / FOLDER)
        until(lambda: not third.alive)
        assert [job["state"] for job in server.ask("launch/jobs")[1]["jobs"]] == ["failed", "stopped", "failed"]
        assert "manifest.json" in server.ask(f"launch/job?job={jobs[0]}")[1]["log"][-1]
        assert server.ask("launch/stop", {"job": jobs[0]})[0] == 409
        page.goto(f"{server.url}/?token={server.made_token}#tab=queue&job={jobs[1]}")
        expect(page.locator("#log")).to_have_text("It has written nothing.")
    assert (first.folder / "ended.json").stat().st_mtime <= (third.folder / "begun.json").stat().st_mtime
    assert not second.read("begun.json")


@pytest.mark.parametrize(
    ("route", "body"), [("launch/start", ORDER), ("scenarios/save", {"kind": "arenas", "name": "a", "content": ARENA})]
)
def test_nothing_is_done_without_the_flag_the_token_or_from_another_origin(route, body, launcher, tmp_path):
    with launcher() as server:
        assert call(server, f"/api/{route}", body)[0] == 401
        assert call(server, f"/api/{route}?token={server.made_token}", body, Authorization="Bearer wrong")[0] == 401
        assert server.ask(route, body, Origin="http://127.0.0.1:1")[0] == 403
    with started_by("view", tmp_path / "runs") as server:
        assert call(server, f"/api/{route}", body)[0] == 404
    assert [path.name for path in (tmp_path / "runs").rglob("[!.]*")] == []


def test_the_page_names_no_code_address_key_or_outside_file_unless_it_is_allowed(launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "words.txt").write_text("apple\n")
    (tmp_path / "runs/link.txt").symlink_to(tmp_path / "words.txt")
    code = "from foresight.api import Ppo\nopen('ran', 'w')\nclass Mine(Ppo): pass\n"
    (tmp_path / "runs/mine.py").write_text(code)
    (tmp_path / "runs/calls.yaml").write_text("train: {callbacks: ['runs/mine.py:Mine']}")
    (tmp_path / "runs/arena.yaml").write_text("seats: [{name: Ann, player: 'langchain:runs/mine.py:Mine'}]")
    orders = [{key: "runs/mine.py:Mine"} for key in ("algo", "task")]
    orders += [{"task": "RSA+runs/mine.py:Mine"}, {"task": "runs/arena.yaml"}, {"task": "http://127.0.0.1:1"}]
    orders += [{"model": "owner/name"}, {"model": "elsewhere"}, {"model": "--trust-remote-code"}]
    orders += [{"config": "runs/calls.yaml"}, {"config": "words.txt"}]
    settings = {
        "train.baseline": "runs/mine.py:Mine",
        "Reward": "{Shaping: ['runs/mine.py:Mine']}",
        "seats": "['first=openai:x@http://127.0.0.1:1']",
        "runtime.engine": "http://127.0.0.1:1",
        "endpoint.key_variable": "HOME",
        "runtime.trackers": "[wandb]",
        "taboo.words": "runs/link.txt",
        "rsa.pairs": "runs/../words.txt",
        "data.files": "[' words.txt']",
        "sft.instructions": "~/rows.jsonl",
    }
    orders += [{"settings": {key: value}} for key, value in settings.items()]
    with launcher() as server:
        for order in orders:
            for route in ("check", "plan", "start"):
                status, answer = server.ask(f"launch/{route}", ORDER | order)
                assert status == 403, (order, answer)
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "runs" / FOLDER).exists()
    with launcher("--allow=runs/mine.py:Mine") as server:
        persona = {"gamabench.persona": json.dumps("$(touch ran); 'x' /etc")}
        status, answer = server.ask("launch/check", ORDER | {"algo": "runs/mine.py:Mine", "settings": persona})
        assert shlex.split(answer["command"])[-1] == f"--set=gamabench.persona={persona['gamabench.persona']}"


def test_a_scenario_is_never_saved_over_a_changed_or_invalid_file_or_outside(launcher, tmp_path):
    path, draft = tmp_path / "runs/scenarios/arenas/a.yaml", {"kind": "arenas", "name": "a", "content": ARENA}
    with launcher() as server:
        version = server.ask("scenarios/save", draft)[1]["version"]
        assert server.ask("scenarios/save", draft)[0] == 409
        twins = {"seats": [{"name": "Ann"}, {"name": "ann"}]}
        assert "two seats" in server.ask("scenarios/save", draft | {"content": twins, "version": version})[1]["error"]
        assert yaml.safe_load(path.read_text()) == ARENA

        path.write_text("# Mine\n" + path.read_text())
        assert "has changed" in server.ask("scenarios/save", draft | {"version": version})[1]["error"]
        opened = server.ask("scenarios/open?kind=arenas&name=a")[1]
        texts = draft | {"content": ARENA | {"rules": "1e3"}, "version": opened["version"]}
        assert server.ask("scenarios/save", texts)[1]["content"]["rules"] == "1e3"
        assert [old.read_text()[:6] for old in path.parent.glob(".earlier/*")] == ["# Mine"]

        path.write_text("seats: [")
        assert "not valid YAML" in server.ask("scenarios/open?kind=arenas&name=a")[1]["error"]
        assert server.ask("scenarios/save", draft)[0] == 409
        assert path.read_text() == "seats: ["

        (tmp_path / "outside").mkdir()
        (tmp_path / "runs/scenarios/words").symlink_to(tmp_path / "outside")
        assert server.ask("scenarios/save", {"kind": "words", "name": "a", "content": "apple"})[0] == 403
        for wrong in ({"name": "../../../outside/a"}, {"kind": "../../outside"}):
            assert server.ask("scenarios/save", draft | wrong)[0] == 400
        seated = {"seats": [{"name": "Ann", "player": "openai:x@http://127.0.0.1:1"}]}
        assert server.ask("scenarios/save", draft | {"name": "b", "content": seated})[0] == 403
    assert not list((tmp_path / "outside").iterdir())


@pytest.mark.parametrize(("kind", "word"), [("words", "secret word"), ("pairs", "speaker")])
def test_a_saved_list_is_the_file_that_the_commands_read(kind, word, launcher, cli):
    with launcher() as server:
        draft = {"kind": kind, "name": "mine", "content": server.ask("scenarios")[1]["lists"][kind]}
        assert server.ask("scenarios/save", draft | {"content": draft["content"].splitlines()[0]})[0] == 400
        assert word in json.dumps(server.ask("scenarios/trial", draft)[1]["told"])
        order = server.ask("scenarios/save", draft)[1]["order"]
        assert server.ask("launch/check", ORDER | order)[0] == 200
    ((key, value),) = order["settings"].items()
    assert json.loads(cli("check", order["task"], f"--set={key}={value}", "--games=2", "--json"))
