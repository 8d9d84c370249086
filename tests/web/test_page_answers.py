"""What a reader asks of the page, and what must not get in their way."""

import json
import math
import shutil
import socket
import threading
from statistics import fmean

import pytest
from filelock import FileLock
from playwright.sync_api import expect

from foresight.evaluation.comparison import company
from foresight.evaluation.intervals import cell
from foresight.rollout.players.base import Reply
from foresight.rollout.players.model import ModelPlayer
from foresight.web import index
from foresight.web.viewer import INDEX
from tests.chat_server import chat_server
from tests.evolve.test_search import SPACE, one_more
from tests.runs import lines
from tests.servers import call, started_by
from tests.web.conftest import MARKUP, RUN

pytestmark = pytest.mark.xdist_group("web")


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_evaluation_opens_with_who_won_and_rounds_as_report_does(page, runs, cli, quick):
    rows = json.loads(cli("eval", "tiny", "WordTaboo", *quick, "--json"))
    (rating,) = (row for row in rows if (row["checkpoint"], row["metric"]) == ("fopo", "rating"))
    gains = {"sft": 0, "ppo-online": 0.5, "fopo": 0.125}
    for name, gain in gains.items():
        edit(runs / RUN / "eval" / name / "scores.json", lambda all, gain=gain: [[*s[:-1], gain] for s in all])
    edit(runs / RUN / "eval/fopo/results.json", lambda rows: [row | {"mean": 0.125} for row in rows])
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=evaluation")
        expect(page.locator("#view h2").first).to_have_text("Did it beat SFT?")
        over_sft, over_ppo = page.locator(".comparison").all()
        expect(over_sft).to_contain_text("fopo is above SFT as attacker vs sft")
        expect(over_sft.locator(".forest span.good").first).to_have_text("0.12 [0.12, 0.12]")
        expect(over_ppo).to_contain_text("fopo is below online PPO")
        expect(page.locator("tr:has(td.heat)", has_text="fopo").locator("td").last).to_have_text(cell(rating))
        expect(page.get_by_role("row", name="fopo").first.locator(".mean").first).to_have_text("0.12")
    assert "0.12 [" in cli("report", runs)


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"data.teacher": "literal"}, "strangers"),
        ({"data.teacher": "scripted"}, "partners from training"),
        ({"data.teacher": "literal", "play.scripted_share": 1, "play.scripts": ["Rational"]}, "partners from training"),
        ({"data.teacher": "literal", "online.keep": "best", "online.partner": "eval"}, "partners from training"),
        ({"data.teacher": "literal", "online.keep": "last", "online.partner": "eval"}, "strangers"),
        ({}, "partners from training"),
    ],
)
def test_only_a_partner_that_took_no_part_is_called_a_stranger(settings, found):
    assert company("RSA", "speaker with rational", [{"data.teacher": "literal"}, settings]) == found


@pytest.mark.slow
def test_a_partner_of_an_earlier_checkpoint_is_no_stranger(tmp_path, cli, quick):
    run = ["tiny", "RSA", *quick, "--set=data.teacher=literal", "--set=play.scripted_share=1"]
    cli("train", *run, "--algo=ppo", "--name=met", "--set=play.scripts=[rational]")
    cli(
        "train",
        *run,
        "--algo=ppo",
        "--name=heir",
        "--set=play.scripts=[literal]",
        f"--from={tmp_path}/runs/tiny/rsa/met",
    )
    cli("train", *run, "--algo=ppo", "--name=apart", "--set=play.scripts=[literal]")
    cli("eval", "tiny", "RSA", *quick, "--set=eval.cross_games=0")
    with started_by("view", tmp_path / "runs") as server:
        gains = call(server, "/api/results?run=tiny/rsa")[1]["comparisons"][0]["gains"]
    strangers = {gain["checkpoint"] for gain in gains if gain["company"] == "strangers"}
    assert (strangers, {gain["checkpoint"] for gain in gains}) == ({"apart"}, {"met", "heir", "apart"})


def test_a_study_shows_its_arms_with_bands(page, runs):
    curves = {"ppo": [[[0, 0], [10, 1]], [[0, 0], [10, 3]]], "fopo": [[[0, 1], [10, 1]], [[0, 1], [10, 2]]]}
    files = {
        "seeds": {"seeds": [0, 1], "arms": {arm: [{"reward": 1}, {"reward": 3}] for arm in curves}},
        "results": [{"arm": arm, "metric": "reward", "mean": 2, "low": 1, "high": 3, "seeds": 2} for arm in curves]
        + [{"arm": "fopo", "metric": "invalid_minus_ppo", "mean": -2, "low": -3, "high": -1, "seeds": 2}],
        "curves": {"budget": "games", "panels": {"training reward": curves}},
    }
    for name, content in files.items():
        (runs / f"{name}.json").write_text(json.dumps(content))
    with started_by("view", runs) as server:
        page.goto(server.url)
        page.get_by_role("link", name="Study").click()
        chart = page.get_by_role("img", name="training reward by games: ppo ends at 2, fopo ends at 1.5")
        expect(chart.locator("polygon")).to_have_count(2)
        expect(page.locator(".results").get_by_text("2.00 [1.00, 3.00]")).to_have_count(2)
        expect(page.locator(".forest").get_by_text("-2.00 [-3.00, -1.00]")).to_have_class("clear")  # less may be better
        tops = chart.locator("polygon").evaluate_all("all => all.map(band => band.getBBox().height)")
        assert tops[0] == pytest.approx(2 * tops[1], rel=1e-3)  # neither band is clipped


def test_a_link_names_the_game_seat_and_turn_for_good(page, runs):
    game = max(lines(runs / RUN / "eval/fopo/episodes.jsonl"), key=lambda game: len(game["turns"]))
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=games&stage={RUN}/eval/fopo")
        page.get_by_role("link", name=game["id"], exact=True).click()
        page.get_by_label("Seen by").select_option("defender")
        page.get_by_label("Seen by").press("ArrowLeft")
        expect(page.locator("#counter")).to_have_text(f"turn {len(game['turns']) - 1} of {len(game['turns'])}")
        expect(page.get_by_label("Seen by")).to_have_value("defender")
        seen, link = page.locator(".replay").text_content(), page.url.partition("#")[2]
    (runs / INDEX).unlink()
    with started_by("view", runs) as server:
        call(server, f"/api/games?run={RUN}")  # so the games get other numbers
        page.goto(f"{server.url}/#{link}")
        expect(page.locator(".replay")).to_have_text(seen)
        expect(page.locator(".replay")).not_to_contain_text("target word")

        page.get_by_label("Seen by").select_option("")
        page.get_by_label("Beside").select_option(label="eval/sft")
        expect(page.locator(".pair h2")).to_have_text(["eval/fopo", "eval/sft"])
        page.keyboard.press("End")
        (twin,) = (other for other in lines(runs / RUN / "eval/sft/episodes.jsonl") if other["id"] == game["id"])
        assert page.locator(".pair .words").all_text_contents() == [t["text"] for t in game["turns"] + twin["turns"]]
        rewards = [payoff["reward"] for one in (game, twin) for payoff in one["payoffs"]]
        assert [*map(float, page.locator(".facts .amount").all_text_contents())] == rewards


def test_a_replay_shows_the_beliefs_that_training_measured(page, runs, cli, quick):
    cli("train", "tiny", "WordTaboo", "--algo=belief", *quick)
    game = lines(runs / RUN / "belief/iteration-1/games/trained.jsonl")[0]
    beliefs = [math.exp(turn["belief"]) for turn in game["turns"] if turn["role"] == "defender"]
    assert beliefs
    assert not any("belief" in turn for turn in game["turns"] if turn["role"] == "attacker")
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=games&of={RUN}/belief/iteration-1&id={game['id']}")
        expect(page.locator("meter")).to_have_count(len(beliefs))
        assert page.locator("meter").evaluate_all("all => all.map(one => one.value)") == pytest.approx(beliefs)


def test_a_replay_shows_what_a_look_ahead_seat_weighed_and_play_hides_it(page, runs, quick):
    with started_by("play", "tiny", "WordTaboo", *quick, "--web", "--checkpoint=lookahead:sft", "--seed=0") as server:
        page.goto(f"{server.url}/#tab=play")
        page.get_by_label("Your seat").select_option("defender")
        page.get_by_role("button", name="New game").click()
        expect(page.locator("#players")).to_contain_text("attacker: sft-lookahead")
        expect(page.locator(".weighed")).to_have_count(0)
        page.get_by_label("Your move").fill("I know the word! It is zebra.")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Show the whole game").click()
        page.get_by_text("weighed 4 replies").click()
        (turn, _) = lines(next((runs / RUN / "play/games").iterdir()))[0]["turns"]
        shown = page.locator(".weighed dd").all_text_contents()
        assert sorted(shown) == sorted(r["text"] + " said" * (r["text"] == turn["text"]) for r in turn["weighed"])


def test_stages_go_on_with_a_row_open_and_stay_with_their_run(page, runs, tmp_path):
    page.clock.install()
    manifest = runs / RUN / "ppo-online/manifest.json"
    edit(manifest, lambda old: old | {"finished": False})
    with started_by("view", tmp_path) as server:  # in which the runs are nested
        with FileLock(manifest.with_name(".lock")):
            page.goto(server.url)
            row = page.get_by_role("row", name="ppo-online").first
            expect(row).to_contain_text("running")
            row.locator("summary").click()
        edit(manifest, lambda old: old | {"finished": True})
        shutil.copytree(runs / RUN / "sft", tmp_path / "a/tiny/rsa/sft")
        page.clock.fast_forward(6000)
        expect(row).to_contain_text("done")
        expect(row.get_by_text("online.steps")).to_be_visible()
        expect(page.locator("h1")).to_have_text(f"runs/{RUN}")
        expect(row).to_contain_text(
            call(server, f"/api/health?run=runs/{RUN}")[1][f"runs/{RUN}/ppo-online"]["verdict"]["text"]
        )
        late = lines(manifest.with_name("metrics.jsonl"))[-1:]
        expect(row).to_contain_text(f"cut off {100 * fmean(step['cut_off_share'] for step in late):.0f}%")


@pytest.mark.parametrize(("tab", "route"), [("stages", "runs"), ("evaluation", "runs"), ("evaluation", "results")])
def test_the_page_comes_back_with_the_server(page, runs, tab, route):
    page.route(f"**/api/{route}?*", lambda request: request.abort())
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab={tab}")
        expect(page.locator("#problem")).to_have_text("The server cannot be reached.")
        page.unroute_all()
        expect(page.locator("#view table").first).to_be_visible()
        expect(page.locator("#problem")).to_be_hidden()


def test_a_link_to_a_run_that_is_gone_says_so(page, runs):
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#run=tiny/gone")
        expect(page.locator("#problem")).to_have_text("There is no run tiny/gone.")
        expect(page.locator("h1")).to_have_text(RUN)


def test_every_filter_that_is_set_shows(page, runs):
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=games")
        page.get_by_label("Iteration or step").select_option("3")
        page.get_by_label("Stage").select_option(label="eval/sft")
        expect(page.get_by_text("No game matches")).to_be_visible()
        expect(page.get_by_label("Iteration or step").locator("option:checked")).to_have_text("3 (none here)")


def test_a_torn_or_renamed_item_says_so_and_the_rest_shows(page, runs):
    for name in ("episodes/episodes.jsonl", "fopo/metrics.jsonl", "eval/fopo/results.json"):
        (runs / RUN / name).write_text('{"torn\n' + (runs / RUN / name).read_text())
    with started_by("view", runs) as server:
        page.goto(server.url)
        expect(page.get_by_role("row", name="not JSON")).to_have_count(1)
        page.goto(f"{server.url}/#tab=games&stage={RUN}/episodes")
        expect(page.locator("#view .problem")).to_contain_text("episodes.jsonl, line 1")
        expect(page.get_by_text("1 to 8 of 8 games")).to_be_visible()
        page.goto(f"{server.url}/#tab=evaluation")
        expect(page.locator("#view .problem")).to_contain_text("results.json")
        expect(page.locator(".comparison").first).to_contain_text("ppo-online")
        page.goto(f"{server.url}/#tab=curves&show={json.dumps([f'{RUN}/{n}' for n in ('gone', 'fopo', 'ppo-online')])}")
        expect(page.locator("#view .problem")).to_have_count(2)
        expect(page.get_by_role("img", name="reward by step").first).to_be_visible()


def test_a_chart_reads_alone_and_the_choice_of_curves_lasts(page, runs):
    with started_by("view", runs) as server:
        page.goto(f"{server.url}/#tab=curves")
        chart = page.locator("figure").first
        expect(chart.locator(".legend li")).to_contain_text(["fopo", "ppo-online"])
        expect(chart.locator("text").last).to_have_text("step")
        looks = "all => all.map(line => [line.style.color, line.getAttribute('stroke-dasharray')])"
        first, second = chart.locator("g").evaluate_all(looks)
        assert first[0] != second[0]
        assert first[1] != second[1]

        page.get_by_role("checkbox", name="fopo", exact=True).uncheck()
        expect(chart.locator("g")).to_have_count(1)
        assert chart.locator("g").evaluate_all(looks) == [second]
        page.get_by_label("X axis").select_option("generated_tokens")
        page.get_by_text("Choose among").click()
        page.get_by_role("checkbox", name="tokens per second").check()
        expect(page.locator("figcaption").last).to_have_text("tokens per second")
        page.get_by_role("link", name="Stages").click()
        page.get_by_role("link", name="Curves", exact=True).click()
        expect(page.get_by_role("img", name="tokens_per_second by generated_tokens: ppo-online")).to_be_visible()
        clipped = (
            "all => all.filter(text => text.getBBox().x < 0 || text.getBBox().x + text.getBBox().width > 380).length"
        )
        assert page.locator("figure text").evaluate_all(clipped) == 0


def test_play_shows_the_models_forfeit_outlasts_a_reload_and_links_to_the_replay(page, runs, quick, cli, monkeypatch):
    cli("sft", "tiny", "RSA", *quick)
    monkeypatch.setattr(ModelPlayer, "speak", lambda _, asks: [Reply("Nice weather.") for _ in asks])
    with started_by("play", "tiny", "RSA", *quick, "--web", "--seed=0") as server:
        page.goto(f"{server.url}/#tab=play")
        page.get_by_role("button", name="New game").click()
        expect(page.get_by_label("Your move")).to_be_focused()
        told = page.locator(".seen").text_content()
        page.reload()
        expect(page.locator(".seen")).to_have_text(told)

        page.get_by_label("Your seat").select_option("listener")
        page.get_by_role("button", name="New game").click()
        expect(page.locator(".ending")).to_contain_text("The speaker forfeited: the reply was")
        ((game,),) = (lines(file) for file in (runs / "tiny/rsa/play/games").iterdir())
        expect(page.locator("#players")).to_have_text("speaker: sft · listener: you")
        expect(page.locator(".talk")).not_to_contain_text("Nice weather.")  # which the game never passed on
        page.get_by_role("link", name="Show the whole game").click()
        expect(page.locator(".words")).to_have_text(["Nice weather."])
        expect(page.locator(".replay")).to_contain_text(game["id"])
        expect(page.locator("h1")).to_have_text("tiny/rsa")
        totals = [call(server, f"/api/games?run=tiny/rsa&role={role}")[1]["total"] for role in ("speaker", "listener")]
        assert totals == [0, 1]


def test_a_taken_port_is_found_before_the_model_is_loaded(runs, quick, refused, monkeypatch):
    monkeypatch.setattr("foresight.cli.live.HumanGames", None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refused("play", "tiny", "WordTaboo", *quick, "--web", f"--port={taken.getsockname()[1]}")


def test_a_slow_search_shows_a_sign_and_blocks_no_other_request(page, runs, monkeypatch):
    go_on, read = threading.Event(), index._read_games

    def slowly(path, *rest):
        for game in read(path, *rest):
            yield game
            assert "eval/sft" not in str(path) or go_on.wait(60)

    monkeypatch.setattr(index, "_read_games", slowly)
    monkeypatch.setattr(index, "_CHUNK", 1)
    with started_by("view", runs) as server:
        with page.expect_request("**/api/games?*"):
            page.goto(f"{server.url}/#tab=games&stage={RUN}/eval/sft")
        first = call(server, f"/api/games?run={RUN}&stage={RUN}/episodes&role=defender")[1]["games"][0]
        assert call(server, f"/api/game?stage={first['stage']}&id={first['id']}")[1]["id"] == first["id"]
        expect(page.locator("#busy")).to_be_visible()
        go_on.set()
        expect(page.locator("a.game").first).to_be_visible()
        expect(page.locator("#busy")).to_be_hidden()


def test_a_filter_reads_each_games_own_seats_alone(runs):
    """The count of SQLite's steps grows with the games, and not with their square."""
    path, steps = runs / RUN / "episodes/episodes.jsonl", []
    game = lines(path)[0]
    for count in (100, 1000):
        path.write_text("".join(json.dumps(game | {"id": str(n)}) + "\n" for n in range(count)))
        games, ticks = index.Index(runs, ""), []
        games.search([path], index.Filter(run=RUN))
        games._db.set_progress_handler(lambda ticks=ticks: ticks.append(1), 100)
        assert games.search([path], index.Filter(run=RUN, text="no such words"))["total"] == 0
        steps.append(len(ticks))
    assert steps[1] < 12 * steps[0]


def test_a_search_shows_its_fitness_its_family_and_each_childs_changes(page, cli, tmp_path):
    (tmp_path / "higher.py").write_text(SPACE)
    sizes = [
        "--generations=2",
        "--children=1",
        *(f"--set=evolve.{key}=1" for key in ("jobs", "trials", "fresh_trials")),
    ]
    with chat_server(lambda *asked: one_more(*asked).replace("def", f"# {MARKUP}\ndef")) as url:
        cli("evolve", f"openai:m@{url}", f"{tmp_path}/higher.py:Higher", f"--out={tmp_path}", *sizes)
    with started_by("view", tmp_path) as server:
        page.goto(server.url)
        page.get_by_role("link", name="Evolution").click()
        expect(page.get_by_role("img", name="fitness by generation: best so far ends at")).to_be_visible()
        expect(page.locator(".answer")).to_contain_text("The best child is 1.1, with fitness 3.")
        page.get_by_role("button", name="1.1: 3").press("Enter")
        expect(page.locator(".tree .parent")).to_have_count(2)
        expect(page.locator("#program .bad")).to_have_text(["-    return 1", "-    return 2"])
        expect(page.locator("#program .good").first).to_have_text(f"+# {MARKUP}")
