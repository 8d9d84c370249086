"""Time and peak memory for an episode file and one ten times its size, and the viewer on the larger."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

from playwright.sync_api import sync_playwright
from tabulate import tabulate

from foresight.web.viewer import INDEX

FORESIGHT = [sys.executable, "-m", "foresight"]
_FILTERS = ("outcome=tie", "iteration=1", "role=defender", "result=gained", "text=e", "text=no+such+words",
            "role=defender&result=lost&text=e&offset=50000")  # fmt: skip


def cost(*arguments: object) -> tuple[float, float]:
    """Seconds of CPU time, and MB."""
    process = subprocess.Popen([*FORESIGHT, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"foresight {arguments[0]} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def repeat_games(source: list[str], target: Path, count: int) -> None:
    with target.open("w") as file:
        file.writelines(json.dumps(json.loads(source[n % len(source)]) | {"id": str(n)}) + "\n" for n in range(count))


def seconds_to_open(runs: Path) -> float:
    """From starting to load the page until its list of games is drawn, on a server that has just started."""
    with (
        subprocess.Popen([*FORESIGHT, "view", runs, "--port=0"], stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            options = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options).new_page()
            url, began = server.stdout.readline().strip(), time.perf_counter()
            page.goto(f"{url}/#tab=games")
            page.wait_for_selector("a.game", timeout=600_000)
            return time.perf_counter() - began
        finally:
            server.terminate()


def slowest_requests(runs: Path) -> dict[str, float]:
    """Seconds for each filter on an indexed file, and for a replay while that file is being indexed."""
    (runs / INDEX).unlink(missing_ok=True)
    with subprocess.Popen([*FORESIGHT, "view", runs, "--port=0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()

            def seconds(route: str) -> float:
                began = time.perf_counter()
                urlopen(f"{url}/api/{route}").read()
                return time.perf_counter() - began

            games = "games?run=tiny/wordtaboo"
            other = json.load(urlopen(f"{url}/api/games?run={next(runs.glob('data/*/*')).relative_to(runs)}"))
            with ThreadPoolExecutor() as pool:
                indexing, waits = pool.submit(seconds, games), []
                while not indexing.done():
                    waits.append(seconds(f"game?stage={other['games'][0]['stage']}&id={other['games'][0]['id']}"))
                    time.sleep(0.2)
            return {"a replay, during indexing": max(waits)} | {its: seconds(f"{games}&{its}") for its in _FILTERS}
        finally:
            server.terminate()


def measure(folder: Path, usual: int) -> None:
    run = ["tiny", "WordTaboo", "--preset=smoke", f"--out={folder / 'runs'}"]
    cost("episodes", *run)
    path = folder / "runs/tiny/wordtaboo/episodes/episodes.jsonl"
    games, lines = path.read_text().splitlines(), {}
    for count in (usual, 10 * usual):
        repeat_games(games, path, count)
        own_games = [f"--name=rows-{count}", f"--set=reward.files={path}", "--set=play.games=0"]
        for name, command in {
            "judge": ["judge", "WordTaboo", path],
            "export --format parquet": ["export", path, folder / f"{count}.parquet", "--format=parquet"],
            "trainset, from reward.files": ["trainset", *run, *own_games],
        }.items():
            lines.setdefault(name, [name]).extend(cost(*command))
    headers = ["command", *(f"{count:,} games: {unit}" for count in (usual, 10 * usual) for unit in ("s", "MB"))]
    print(
        tabulate(lines.values(), headers, floatfmt=".1f"), f"\nThe larger file has {path.stat().st_size / 1e6:.0f} MB."
    )
    first, again = seconds_to_open(folder / "runs"), seconds_to_open(folder / "runs")
    print(f"The viewer opens it in {first:.1f} s, and once it is indexed in {again:.2f} s.")
    print(tabulate(slowest_requests(folder / "runs").items(), ["request", "seconds"], floatfmt=".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=10_000, help="in the smaller file")
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), parser.parse_args().games)
