"""What do start-up, scripted data and a long trainset cost? python -m benchmarks.overheads"""

import json
import os
import subprocess
import sys
import tempfile
import time


def run(*arguments: str) -> tuple[float, float]:
    """Returns the seconds and the peak GB of one Python process."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(arguments)} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as out:

        def foresight(*arguments: str, folder: object = "") -> tuple[float, float]:
            return run("-m", "foresight", *arguments, f"--out={out}/{folder}")

        found = {"seconds for 15,000 dialogues": foresight("data", "RSA", "--preset=gpu")[0]}
        for games in (1000, 10000):
            flags = ["tiny", "RSA", "--set=data.dialogues=1000", f"--set=play.games={games}"]
            foresight("trainset", *flags, folder=games)
            train = ["train", *flags, "--algo=ppo", "--iterations=1"]
            found[f"GB to train on {games} games"] = foresight(*train, folder=games)[1]
        found["seconds for a finished command"] = min(foresight(*train, folder=games)[0] for _ in range(3))
        found["seconds for import peft"] = min(run("-c", "import peft")[0] for _ in range(3))
    print(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
