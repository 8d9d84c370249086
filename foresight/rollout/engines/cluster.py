"""Join or start a Ray cluster, and move folders to machines that share no disk with this one."""

import atexit
import functools
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from foresight.config.settings import RuntimeSettings
from foresight.errors import UserError
from foresight.io import atomic
from foresight.runtime import environment, require

Parcel = Mapping[str, bytes]  # files by their relative paths

RETRIES = 3  # of work whose worker died


@functools.cache
def connect() -> Any:
    """Connect to the cluster at RAY_ADDRESS, or else to a new one on this machine, and return the `ray` module."""
    if address := os.environ.get("RAY_ADDRESS"):
        ray = require("ray", "ray")
        try:
            ray.init(address, log_to_driver=False, ignore_reinit_error=True)
        except ConnectionError as error:
            raise UserError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from error
        return ray
    # Left alone, Ray listens on the machine's network address and asks cloud metadata services where it is.
    # These variables, and a home folder with an empty cluster file, keep it on loopback.
    home = tempfile.TemporaryDirectory(prefix="foresight-ray-")
    atexit.register(home.cleanup)
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.setdefault("RAY_worker_niceness", "0")  # by default, any other program on the machine starves them
    with environment({"HOME": home.name, "HF_HOME": constants.HF_HOME}):
        ray = require("ray", "ray")
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    return ray


def worker_shape(runtime: RuntimeSettings) -> tuple[int, dict[str, int]]:
    """Return the number of workers and what each takes: a GPU if there are any, or else a share of the cores."""
    resources = connect().cluster_resources()
    kind = "GPU" if resources.get("GPU") and runtime.device != "cpu" else "CPU"
    available = int(resources.get(kind, 0))
    workers = available if runtime.workers == "all" else runtime.workers
    if not workers or (workers > available and not os.environ.get("RAY_ADDRESS")):  # a cluster may yet grow
        raise UserError(f"Each Ray worker needs a {kind}, and there are {available}. Give --distribute another number.")
    return workers, {"num_gpus": 1} if kind == "GPU" else {"num_cpus": max(1, available // workers)}


def pack_files(root: Path, files: Iterable[Path]) -> Parcel:
    """Read the files into a parcel, under their paths relative to `root`."""
    return {str(file.relative_to(root)): file.read_bytes() for file in files if file.is_file()}


def unpack_files(parcel: Parcel, root: Path) -> None:
    """Write a parcel's files under `root`."""
    for name, content in parcel.items():
        with atomic(root / name) as scratch:
            scratch.write_bytes(content)
