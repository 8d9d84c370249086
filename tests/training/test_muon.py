"""Muon, against PyTorch's own."""

import copy

import pytest
import torch

from foresight.config.settings import TinySettings
from foresight.models.tiny import random_model, train_tokenizer
from foresight.training.optim.optimizers import MuonOptimizer, orthogonal


def tiny():
    return random_model(train_tokenizer(["a b"], 300), TinySettings(layers=1, width=32), seed=0)


def backward(model, step):
    ids = torch.randint(250, (8, 24), generator=torch.Generator().manual_seed(step))
    model(ids, labels=ids).loss.backward()


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_singular_values_come_near_to_1_and_the_singular_vectors_stay(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonal(matrix) @ right.T
    assert torch.allclose(values, values.diagonal().diag(), atol=1e-4)
    assert 0.65 < values.diagonal().min() <= values.diagonal().max() < 1.25


def test_steps_are_those_of_torchs_muon_and_adamw():
    start = tiny()
    ours, theirs = copy.deepcopy(start), copy.deepcopy(start)
    optimizer = MuonOptimizer(ours, 1e-3, 1e9, 0.01)
    inner = {name: w for name, w in theirs.named_parameters() if ".layers." in name and w.ndim == 2}
    rest = [w for name, w in theirs.named_parameters() if name not in inner]
    peers = torch.optim.Muon(inner.values(), 0.01, weight_decay=0), torch.optim.AdamW(rest, 1e-3, weight_decay=0)
    for step in range(3):
        backward(ours, step)
        optimizer.step()
        backward(theirs, step)
        for peer in peers:
            peer.step()
            peer.zero_grad()
    for before, found, wanted in zip(start.parameters(), ours.parameters(), theirs.parameters(), strict=True):
        assert (found - wanted).norm() < 0.1 * (wanted - before).norm()  # theirs is in bfloat16


def test_a_saved_state_goes_on_to_the_same_weights():
    models = tiny(), tiny()
    first, second = (MuonOptimizer(model, 1e-3, 1.0, 0.01) for model in models)
    backward(models[0], 0)
    first.step()
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    for model, optimizer in zip(models, (first, second), strict=True):
        backward(model, 1)
        optimizer.step()
    assert all(map(torch.equal, models[0].parameters(), models[1].parameters()))
