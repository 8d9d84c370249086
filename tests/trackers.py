"""Runs a command that is stopped once and resumed, and reads back what each tracker has stored, by its own means."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from unittest import mock

from foresight.cli.main import main
from foresight.training.loop import MetricsLog


def stop_and_resume(command):
    write = MetricsLog.write

    def write_and_stop(log, step, metrics):
        write(log, step, metrics)
        signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(MetricsLog, "write", write_and_stop):
        assert main(command) == 128 + signal.SIGTERM
    time.sleep(1)  # W&B names its folder by the second
    assert main(command) == 0


def from_wandb():
    """Offline, each start has a file of its own, and `wandb sync` joins those of one id."""
    from wandb.proto.wandb_internal_pb2 import Record

    runs = {}
    for path in sorted(Path().glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime):
        for record in map(Record.FromString, _leveldb_records(path.read_bytes())):
            if record.HasField("run"):
                config = {item.key: json.loads(item.value_json) for item in record.run.config.update}
                own = {"project": record.run.project, "name": record.run.display_name, "beta": config["train.beta"]}
                run = runs.setdefault(record.run.run_id, own | {"entropy": []})
            elif record.HasField("history"):
                row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
                run["entropy"].append([row["_step"], row["entropy"]])
    return list(runs.values())


def _leveldb_records(data):
    """After a header of 7 bytes, each part has a checksum, a length and a kind. No part crosses a block of 32 KiB."""
    at, record = 7, b""
    while at + 7 <= len(data):
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        record, at = record + data[at + 7 : at + 7 + length], at + 7 + length
        at += -at % 2**15 if -at % 2**15 < 7 else 0
        if kind in (1, 4):  # a whole record, or its last part
            yield record
            record = b""


def from_aim():
    from aim import Repo, Run
    from aim.sdk.index_manager import RepoIndexManager
    from aim.storage.context import Context

    repo, runs = Repo("."), []
    for digest in repo.list_all_runs():  # as `aim up` does
        RepoIndexManager.get_index_manager(repo).index(digest)
    for run in (Run(digest, repo=repo, read_only=True) for digest in repo.list_all_runs()):
        steps, (values, *_) = run.get_metric("entropy", Context({})).data.items_list()
        entropy = sorted(zip(steps, values, strict=True))
        runs.append(
            {"project": run.experiment, "name": run.name, "beta": run["hparams"]["train.beta"], "entropy": entropy}
        )
    return runs


def from_trackio():
    from trackio.sqlite_storage import SQLiteStorage as Storage

    return [
        {
            "project": project,
            "name": name,
            "beta": Storage.get_run_config(project, name)["train.beta"],
            "entropy": [[row["step"], row["entropy"]] for row in Storage.get_logs(project, name)],
        }
        for project in Storage.get_projects()
        for name in Storage.get_runs(project)
    ]


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    stop_and_resume(json.loads(sys.argv[2]))
    Path("tracked.json").write_text(json.dumps({"wandb": from_wandb(), "aim": from_aim(), "trackio": from_trackio()}))
