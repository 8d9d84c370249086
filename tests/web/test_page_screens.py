"""Every screen opens with its answer, agrees with the commands, fits a phone, and does so in both themes."""

import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from foresight.io import write_json
from foresight.rollout.players.base import Reply
from foresight.rollout.players.model import ModelPlayer
from foresight.study.summary import CellResult, summarise
from tests.chat_server import chat_server
from tests.evolve.test_search import SPACE, one_more
from tests.runs import lines
from tests.servers import started_by
from tests.web.conftest import RUN

pytestmark = pytest.mark.xdist_group("web")
LONG = "An_Unusually_Long_Name_Of_A_Model_With_No_Spaces_At_All_70B_Instruct"
_FIGURES = """rows => rows.flatMap(row => [...row.querySelectorAll("td:has(.figure)")].map(cell => [
    row.closest("section").querySelector("h2").textContent, row.cells[0].textContent, cell.dataset.header,
    cell.querySelector(".figure").textContent]))"""
_TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll("main *")].filter(part => {
    const [box, isNumber] = [part.getBoundingClientRect(), part.matches("[type=number]")];
    const scrolls = isNumber || part === document.documentElement || getComputedStyle(part).overflowX === "auto";
    const isBroken = part.matches(".figure, .amount") && box.height > 30;
    return box.width && (box.right > 400.5 || box.left < 0 || isBroken || (scrolls && part.scrollWidth > part.clientWidth + 1));
}).map(part => part.outerHTML.slice(0, 120))"""  # noqa: E501


@pytest.fixture(autouse=True, params=["light", pytest.param("dark", marks=pytest.mark.slow)])
def theme(request, page):
    page.emulate_media(color_scheme=request.param)


def write_study(folder):
    """Writes the tables of 2 models, 2 tasks and 10 arms, of which the last earns and forfeits least."""
    cells, places = (
        [],
        [(m, t, a, s) for m in (LONG, "small") for t in ("RSA", "IPD") for a in range(10) for s in (0, 1)],
    )
    for model, task, arm, seed in places:
        axes = {"model": model, "task": task, "arm": f"arm_with_a_long_name+learning_rate={arm}", "seed": seed}
        figure = {"evaluation": "RSA", "mean": -12345.678 - arm + seed, "low": None, "high": None}
        figures = [figure | {"metric": "reward", "goal": "higher"}, figure | {"metric": "invalid", "goal": "lower"}]
        failed = (model, task, arm, seed) == ("small", "IPD", 3, 1)
        cells.append(CellResult(axes, "failed" if failed else "done", ["RSA"], [] if failed else figures))
    write_json(folder / "results.json", summarise(cells, ["arm_with_a_long_name+learning_rate=0"]))
    stages = {"done": [f"{RUN}/sft"], "failed": ["broken"]}
    write_json(folder / "cells.json", [c.axes | dict.fromkeys(["stages", "goals"], stages[c.state]) for c in cells])
    (folder / "broken").mkdir()
    (folder / "broken/.failed").write_text("It ran out of memory.")


def test_a_study_opens_with_who_won_and_marks_its_failed_cell(page, runs):
    write_study(runs)
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=study")
        first = page.locator("#view p").first
        expect(first).to_have_text(f"{LONG}: RSA: arm_with_a_long_name+learning_rate=0 is the best in reward.")
        expect(page.locator(".answer", has_text="is the best")).to_have_count(6)  # none in the block that has failed
        expect(page.locator(".answer").last).to_contain_text(
            "Better than arm_with_a_long_name+learning_rate=0 in invalid"
        )
        expect(page.locator("#cells .problem")).to_contain_text("learning_rate=3, seed 1: It ran out of memory.")
        expect(page.locator(".results .badge.failed")).to_have_count(2)
        page.get_by_text("Each figure as a plot").click()
        for metric, tone in {"reward": "bad", "invalid": "good"}.items():  # both have fallen
            plot = page.locator("figure", has_text=f"{metric} minus")
            expect(plot.get_by_text("-9.00 [-9.00, -9.00]").first).to_have_class(tone)
        (runs / "results.json").write_text("{")
        page.reload()
        expect(page.locator("#view > div > .problem")).to_contain_text("results.json")
        expect(page.locator("#cells table")).to_be_visible()


def test_the_figures_are_those_of_report_and_study(page, runs, cli):
    def shown(address, rows="tbody tr"):
        page.goto(f"{server.url}/#{address}")
        expect(page.locator(rows).first).to_be_visible()
        found = page.locator(rows).evaluate_all(_FIGURES)
        return {tuple(place): [*map(float, re.findall(r"-?[\d.]+", text))] for *place, text in found}

    def numbers(row):
        return pytest.approx([row[key] for key in ("mean", "low", "high") if row[key] is not None], abs=0.00501)

    report = json.loads(cli("report", runs, "--json"))
    fixture = Path(__file__).parents[1] / "fixtures/release-0.2"
    shutil.copytree(fixture / "stored/studies", runs / "studies")
    with started_by("view", runs) as server:
        by_place = {(f"{r['game']}: {r['matchup']}", r["checkpoint"].split("/")[-1], r["metric"]): r for r in report}
        figures = shown(f"run={RUN}&tab=evaluation", "section:not(:has(.heat)) tbody tr")
        assert len(figures) > 50
        for (matchup, checkpoint, metric), values in figures.items():
            assert values == numbers(by_place[matchup, checkpoint, metric.replace(" ", "_")])
        gains = page.locator(".comparison").first.locator(".forest svg + span").all_text_contents()
        reported = ("{mean:.2f} [{low:.2f}, {high:.2f}]".format(**r) for r in report if "less sft" in r["metric"])
        assert sorted(gains) == sorted(reported)

        address = "run=studies/study/seed-0/tiny/ipd&tab=study"
        as_stored = shown(address, ".results tbody tr")
        rows = json.loads(cli("study", fixture / "study.yaml", f"--out={runs}", "--json"))
        page.reload()
        assert shown(address, ".results tbody tr") == {("On IPD", r["arm"], r["metric"]): numbers(r) for r in rows}
        assert [values[0] for values in as_stored.values()] == pytest.approx([r["mean"] for r in rows], abs=0.00501)


def test_every_screen_fits_a_phone(page, runs, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    write_study(runs)
    shutil.copytree(runs / RUN, runs / LONG / "wordtaboo")
    (runs / LONG / "wordtaboo/eval/sft").rename(runs / LONG / "wordtaboo/eval" / LONG)
    (runs / LONG / "wordtaboo/ppo-online").rename(runs / LONG / "wordtaboo" / LONG)
    (tmp_path / "higher.py").write_text(SPACE)
    sizes = ["--generations=3", "--children=1", *(f"--set=evolve.{k}=1" for k in ("jobs", "trials", "fresh_trials"))]
    with chat_server(one_more) as url:
        cli("evolve", f"openai:m@{url}", f"{tmp_path}/higher.py:Higher", f"--out={runs}", *sizes)
    (search,) = (path.parents[1].relative_to(runs) for path in runs.glob("*/*/*/search.jsonl"))
    order = {"command": "train", "model": "tiny", "task": "IPD", "algo": "fopo", "name": LONG}
    write_json(runs / ".launches/00001/order.json", {"order": order, "command": LONG * 2, "run": f"{LONG}/ipd"})
    game, run = lines(runs / RUN / "eval/fopo/episodes.jsonl")[0]["id"], f"run={LONG}/wordtaboo"
    screens = {
        f"{run}&tab=stages": "tbody tr",
        f"{run}&tab=curves": ".chart",
        f"{run}&tab=evaluation": ".heat",
        f"{run}&tab=study": ".results",
        f"{run}&tab=games": "a.game",
        f"{run}&tab=games&of={LONG}/wordtaboo/eval/fopo&id={game}&beside={LONG}/wordtaboo/eval/{LONG}": ".pair h2",
        f"run={search}&tab=evolution": ".tree",
        "tab=launch": "#command",
        "tab=queue": "#job-00001",
        "tab=queue&job=00001": "#log",
        "tab=scenarios": "#kind",
        "tab=scenarios&kind=arenas": ".told",
        "tab=scenarios&kind=words": ".told",
        "tab=scenarios&kind=RockPaperScissors": "#pay-0-1-0",
    }
    page.set_viewport_size({"width": 400, "height": 800})
    page.route("**/api/launch/plan", lambda request: request.fulfill(status=400, json={"error": LONG}))
    with started_by("view", runs, "--launch") as server:
        page.goto(f"{server.url}/?token=sesame")
        for address, mark in screens.items():
            page.goto(f"{server.url}/#{address}")
            expect(page.locator("#busy")).to_be_hidden()
            expect(page.locator(mark).first).to_be_visible()
            page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
            assert page.evaluate(_TOO_WIDE) == [], address
            assert page.locator("aside").bounding_box()["height"] < 150
        page.locator("#pay-0-1-0").fill("-123456.789")
        assert page.evaluate(_TOO_WIDE) == []


def test_play_outlasts_a_lost_reply_shows_the_last_move_and_stays_in_place(page, cli, quick, tmp_path, monkeypatch):
    cli("sft", "tiny", "IPD", *quick)
    monkeypatch.setattr(ModelPlayer, "speak", lambda _, asks: [Reply("defect") for _ in asks])

    def lose_the_reply(request):
        request.fetch()
        request.abort()

    page.set_viewport_size({"width": 400, "height": 400})
    with started_by("play", "tiny", "IPD", *quick, "--web") as server:
        page.goto(f"{server.url}/#tab=play")
        page.get_by_role("button", name="New game").click()
        page.route("**/api/play/move", lose_the_reply, times=1)
        page.get_by_role("button", name="cooperate").click()
        expect(page.locator("#problem")).to_have_text("The server cannot be reached.")
        for moves in (1, 2, 3):
            assert page.evaluate(_TOO_WIDE) == []
            page.get_by_role("button", name="cooperate").click()
            expect(page.locator(".said")).to_have_count(moves)
        expect(page.locator(".seen").last).to_have_text("Other: defect")
        expect(page.locator(".ending")).to_be_in_viewport()


def test_a_replay_opens_with_the_ending_and_keeps_the_secret_from_a_seat(page, cli, quick, tmp_path):
    folder = Path(cli("data", "Chameleon", *quick).strip())
    game = next(game for game in lines(folder / "sft.jsonl") if game["turns"][-1]["round"] == 3)
    chameleon, stage = game["turns"][-1]["role"], folder.relative_to(tmp_path / "runs")
    with started_by("view", tmp_path / "runs") as server:
        page.goto(f"{server.url}/#run={stage}&tab=games&of={stage}&id={game['id']}")
        expect(page.locator(".answer")).to_contain_text(f"when the {chameleon} said “{game['turns'][-1]['text']}”")
        secret = page.locator("#secret").text_content().partition(",")[0]
        assert all(secret in t["observation"] for t in game["turns"] if t["round"] == 1 and t["role"] != chameleon)
        expect(page.locator(".facts")).to_contain_text("caught 1")
        page.get_by_label("Seen by").select_option(chameleon)
        expect(page.locator("#secret")).to_have_count(0)
        expect(page.locator(".facts .amount")).to_have_count(1)


def test_a_chart_zooms_and_has_a_log_scale(page, runs):
    steps = "".join(json.dumps({"step": n, "reward": 10.0**n}) + "\n" for n in range(1, 11))
    (runs / RUN / "ppo-online/metrics.jsonl").write_text(steps)
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=curves&show={json.dumps([f'{RUN}/ppo-online'])}")
        chart = page.locator(".chart").first
        chart.get_by_label("log").check()
        heights = chart.locator("circle").evaluate_all("all => all.map(dot => dot.cy.baseVal.value)")
        assert heights == pytest.approx([heights[0] + n * (heights[1] - heights[0]) for n in range(10)], abs=0.01)
        start, end = (chart.locator("circle").nth(n).bounding_box() for n in (2, 5))
        page.mouse.move(start["x"] - 3, start["y"])
        page.mouse.down()
        page.mouse.move(end["x"] + 9, end["y"])
        page.mouse.up()
        expect(chart.locator("circle")).to_have_count(4)
        chart.get_by_role("button", name="Zoom out").click()
        expect(chart.locator("circle")).to_have_count(10)


def test_an_evaluation_on_gamabench_is_marked_once_its_checkpoint_has_changed(page, runs, cli, quick):
    cli("eval", "tiny", "GAMABench", *quick, f"--checkpoint={runs / RUN}/fopo", "--set=bench.games=[Bar]")
    cli("train", "tiny", "WordTaboo", *quick, "--iterations=2")
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#run=tiny/gamabench&tab=evaluation")
        expect(page.get_by_role("row", name="wordtaboo-fopo (stale)")).to_be_visible()


def test_forms_show_an_error_beside_its_field_and_keep_the_focus(page, tmp_path, monkeypatch):
    def beside(field):
        return page.locator(f'[id="{field}"] + .problem')

    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    page.route("**/api/launch/plan", lambda request: request.fulfill(status=400, json={"error": "No plan."}))
    with started_by("view", tmp_path / "runs", "--launch") as server:
        page.goto(f"{server.url}/?token=sesame#tab=scenarios&kind=arenas")
        page.get_by_label("Scenario name").fill("chat")
        page.locator('[id="seats.1.temperature"]').fill("warm")
        expect(beside("seats.1.temperature")).to_contain_text("seat 2, temperature")
        page.locator('[id="seats.1.temperature"]').fill("")
        page.locator('[id="seats.1.player"]').fill("nobody")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator("#status")).to_contain_text("Bob's player: Unknown model 'nobody'")
        assert not (tmp_path / "runs/scenarios/arenas/chat.yaml").exists()
        page.locator('[id="seats.1.player"]').fill("sft")
        page.get_by_role("button", name="Save and launch").click()
        expect(page.locator("#command")).to_contain_text("foresight episodes")  # without scores, nothing can be trained
        expect(page.get_by_label("Algorithm")).to_be_disabled()

        page.get_by_label("Task", exact=True).fill("Tabo")
        expect(beside("task")).to_contain_text("WordTaboo")
        expect(page.locator("#task")).to_be_focused()
        page.get_by_label("Or a saved scenario").select_option(label="arenas: chat")
        expect(page.locator("#task")).to_have_value(re.compile("chat.yaml$"))
        page.get_by_label("Find a setting").fill("play.games")
        page.locator('[id="set-play.games"]').fill("many")
        expect(beside("set-play.games")).to_be_in_viewport()
        expect(page.locator('[id="set-play.games"]')).to_be_focused()
        expect(page.locator("#start")).to_be_disabled()
