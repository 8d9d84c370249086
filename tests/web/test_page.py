"""The page, in headless Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.runs import lines
from tests.servers import started_by
from tests.web.conftest import MARKUP, RUN

pytestmark = pytest.mark.xdist_group("web")


def test_a_real_run_from_its_stages_to_a_replay(page, runs):
    with started_by("view", runs) as server:
        page.goto(server.url)
        expect(page.get_by_role("row", name="fopo/iteration-1")).to_contain_text("done")
        page.get_by_role("link", name="Curves", exact=True).click()
        expect(page.get_by_role("img", name="reward by step").first.locator("polyline")).to_have_count(2)
        page.get_by_role("link", name="Evaluation").click()
        expect(page.locator("td.heat")).to_have_count(9)
        page.get_by_role("link", name="Games", exact=True).click()
        page.get_by_label("Stage").select_option(label="fopo/iteration-1")
        expect(page.get_by_text("1 to 8 of 8 games")).to_be_visible()

        games = lines(runs / RUN / "fopo" / "iteration-1" / "games" / "trained.jsonl")
        game = max(games, key=lambda game: sum(bool(t["credit"] and t["credit"]["foresight"]) for t in game["turns"]))
        page.get_by_role("link", name=game["id"]).press("Enter")
        said, turns = page.locator(".said"), game["turns"]
        expect(said).to_have_count(len(turns))
        page.keyboard.press("Home")
        for count, turn in enumerate(turns, 1):
            page.keyboard.press("ArrowRight")
            expect(said).to_have_count(count)
            assert said.last.locator(".words").text_content() == turn["text"]
            for name in ("advantage", "foresight") if turn["credit"] else ():
                shown = said.last.locator(".credit span", has_text=name).locator("b").text_content()
                assert float(shown) == pytest.approx(turn["credit"][name], abs=0.0051)

        page.get_by_label("Speed").select_option("4")
        page.get_by_role("button", name="Play").click()
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        expect(page.locator(".ending")).to_be_visible()
        page.get_by_label("Seen by").select_option("defender")
        assert page.locator(".seen").all_text_contents() == [t["observation"] for t in turns if t["role"] == "defender"]
        expect(page.locator(".facts")).not_to_contain_text("target word")


def test_what_a_model_wrote_is_shown_as_text(page, runs):
    path = runs / RUN / "episodes" / "episodes.jsonl"
    game = lines(path)[0] | {"id": MARKUP, "outcome": MARKUP}
    game["instance"]["data"]["target_word"] = MARKUP
    game["turns"] = [turn | {"text": MARKUP, "observation": MARKUP} for turn in game["turns"]]
    path.write_text(json.dumps(game) + "\n")
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=games&stage={RUN}/episodes")
        expect(page.locator(".opening")).to_contain_text(MARKUP)
        assert not page.locator("main img, main script").count()
        page.locator("a.game").click()
        page.get_by_label("Seen by").select_option("attacker")
        expect(page.locator(".seen").first).to_have_text(MARKUP)
        expect(page.locator(".words").first).to_have_text(MARKUP)
        assert not page.locator("main img, main script").count()


@pytest.mark.slow
def test_a_game_is_played_to_its_end_behind_a_token(page, runs, quick, monkeypatch):
    monkeypatch.setenv("FORESIGHT_TOKEN", "sesame")
    with started_by("play", "tiny", "WordTaboo", *quick, "--web", "--seed=0") as server:
        page.goto(f"{server.url}/#tab=play")
        page.get_by_label("Token").fill("sesame")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="New game").click()
        expect(page.get_by_label("Your move")).to_be_focused()
        moves = 0
        while not page.locator(".ending").count():
            page.keyboard.type(MARKUP)
            page.keyboard.press("Enter")
            expect(page.locator(".said.right")).to_have_count(moves := moves + 1)
        page.get_by_role("link", name="Games", exact=True).click()
        page.get_by_label("Stage").select_option(label="play")
        expect(page.get_by_text("1 to 1 of 1 games")).to_be_visible()
        expect(page.locator(".opening")).to_contain_text(MARKUP)


def test_light_and_dark(page, runs):
    with started_by("view", runs) as server:
        page.goto(server.url)
        expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")
        page.get_by_role("button", name="Light or dark").click()
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 28)")
