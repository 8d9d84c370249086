import os
import sys
from types import SimpleNamespace

import pytest
import torch

from foresight.hardware.machine import Place, are_apart, place_of


def cpu(threads, cores=range(4), machine="a"):
    return Place(machine, threads=threads, cores=frozenset(cores))


@pytest.mark.parametrize(
    ("trainers", "workers", "apart"),
    [
        pytest.param([cpu(4)], [cpu(4)], False, id="both take every core"),
        pytest.param([cpu(2)], [cpu(1), cpu(1)], True, id="the cores are shared out"),
        pytest.param([cpu(2), cpu(1)], [cpu(1), cpu(1)], False, id="one thread too many"),
        pytest.param([cpu(2, [0, 1])], [cpu(2, [2, 3])], True, id="pinned to other cores"),
        pytest.param([cpu(2, [0, 1])], [cpu(2, [0, 1])], False, id="pinned to the same cores"),
        pytest.param([cpu(4)], [cpu(4, machine="b")], True, id="another machine"),
        pytest.param([cpu(4)], [cpu(4, machine="b"), cpu(1)], False, id="one worker is here"),
        pytest.param([Place("a", "x")], [cpu(4)], True, id="only the trainer is on a GPU"),
        pytest.param([Place("a", "x")], [Place("a", "y")], True, id="a GPU each"),
        pytest.param([Place("a", "x"), Place("a", "y")], [Place("a", "y")], False, id="the second trainer's GPU"),
        pytest.param([Place("a", "x")], [Place("container", "x")], False, id="one GPU under two machine names"),
    ],
)
def test_who_can_work_at_once(trainers, workers, apart):
    assert are_apart(trainers, workers) == are_apart(workers, trainers) == apart


@pytest.mark.skipif(sys.platform != "linux", reason="it pins a process")
def test_a_process_that_is_pinned_to_one_core_has_no_room_beside_it():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        here = place_of(torch.device("cpu"))
    finally:
        os.sched_setaffinity(0, cores)
    assert here.cores == {min(cores)}
    assert not are_apart([here], [here])


def test_gpus_are_told_apart_by_more_than_their_numbers(monkeypatch):
    cards = iter(["x", "y", "x"])  # Ray shows each worker its card as number 0
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(uuid=next(cards)))
    trainer, other, same = (place_of(torch.device("cuda", number)) for number in (0, 0, 1))
    assert are_apart([trainer], [other])
    assert not are_apart([trainer], [same])
