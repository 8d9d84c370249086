import gc
import weakref
from collections import Counter
from random import Random

import pytest
import torch
from scipy import stats

from foresight.config.settings import RuntimeSettings
from foresight.models.loading import load_model
from foresight.models.sampling import Request, make_sampler
from foresight.models.scoring import Span
from tests.backbones import FAMILIES
from tests.oracle import stock_logprobs, stock_model, stock_table

STOPS = set(range(0, 700, 9))  # many, so that replies end at different times
pytestmark = pytest.mark.usefixtures("onednn")


def sampler_for(policy, temperature=1.0, budget=40, **runtime):
    return make_sampler(load_model(policy, RuntimeSettings(**runtime)), STOPS, temperature, budget)


def converse(sampler, turns=3):
    """Seats with shared, equal, nested and unrelated prompts. Some sit a turn out, and one is rewritten."""
    rng, rules, samples = Random(0), list(range(20, 34)), []
    rows = [[*rules, 5, 6], [*rules, 7], [*rules, 7], [*rules, 7, 8, 9], [40, 41], rules[:3]]
    for turn in range(turns):
        seats = [seat for seat in range(len(rows)) if (seat + turn) % 4 or not turn]
        requests = [Request(str(seat), list(rows[seat]), 3 + seat, 100 * turn + seat) for seat in seats]
        for seat, sample in zip(seats, sampler.sample(requests), strict=True):
            samples.append(sample)
            rows[seat] += sample.ids + [rng.randrange(10, 300) for _ in range(seat)]
        rows[1] = [*rules, 60 + turn]
    return samples


def span_of(sample):
    row = sample.request.prompt + sample.ids
    return Span(row, len(sample.request.prompt), len(row))


@pytest.mark.parametrize("temperature", [0.7, 1.0, 1.2])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_cached_and_plain_samplers_draw_the_same_with_stock_log_probs(backbone, family, temperature):
    stock = stock_model(backbone(family))
    fast = converse(sampler_for(backbone(family), temperature))
    plain = converse(sampler_for(backbone(family), temperature, fast_paths=False))
    assert [sample.ids for sample in fast] == [sample.ids for sample in plain]
    for sample in fast + plain:
        truth = stock_logprobs(stock, span_of(sample), temperature).tolist()
        assert sample.logprobs == pytest.approx(truth, abs=1e-4)
        assert STOPS.isdisjoint(sample.ids[:-1])
        assert sample.ids[-1] in STOPS or len(sample.ids) == sample.request.limit
    assert {sample.ids[-1] in STOPS for sample in fast} == {True, False}


@pytest.mark.parametrize("fast", [True, False])
def test_draws_follow_the_whole_distribution_despite_the_makers_top_k(backbone, fast):
    sampler, prompt, draws = sampler_for(backbone("llama3"), 0.8, fast_paths=fast), [11, 12, 13], 3000
    counts = Counter(s.ids[0] for s in sampler.sample([Request(str(i), prompt, 1, i) for i in range(draws)]))
    chances = stock_table(stock_model(backbone("llama3")), Span([*prompt, 0], 3, 4), 0.8)[0].exp().detach()
    bins = chances.argsort().tensor_split([-200, -100, -40, -10, -2])
    seen = [sum(counts[token] for token in tokens.tolist()) for tokens in bins]
    assert stats.chisquare(seen, [draws * float(chances[tokens].sum()) for tokens in bins]).pvalue > 0.001


def test_temperature_0_is_greedy(backbone):
    stock = stock_model(backbone("qwen3"))
    for sample in converse(sampler_for(backbone("qwen3"), 0.0), turns=1):
        assert sample.ids == stock_table(stock, span_of(sample)).argmax(-1).tolist()


def test_each_token_is_read_once(backbone):
    sampler, read = sampler_for(backbone("llama3"), budget=999), []
    sampler.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    rows = [[*range(20, 50), 60 + seat] for seat in range(4)]
    for turn in range(3):
        samples = sampler.sample([Request(str(i), list(row), 5, 9 * turn + i) for i, row in enumerate(rows)])
        rows = [[*row, *sample.ids, 7, 8] for row, sample in zip(rows, samples, strict=True)]
    assert sum(read) == 30 + sum(len(row) - 30 - 3 for row in rows)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_samplers_leave_the_weights_bit_identical(backbone, precision):
    model = load_model(backbone("gemma2"), RuntimeSettings(precision=precision))
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    for _ in range(3):
        converse(make_sampler(model, STOPS, 1.0, 40), turns=1)
    assert model.state_dict().keys() == before.keys()
    assert all(torch.equal(weight, before[name]) for name, weight in model.state_dict().items())


def test_the_plain_sampler_leaves_the_makers_generation_config(backbone):
    sampler = sampler_for(backbone("llama3"), fast_paths=False)
    converse(sampler, turns=1)
    assert sampler.model.generation_config == stock_model(backbone("llama3")).generation_config


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of PyTorch has no oneDNN")
@pytest.mark.usefixtures("onednn")
def test_a_sampler_does_not_keep_the_weights_that_it_has_packed(backbone):
    model = load_model(backbone("llama3"), RuntimeSettings())
    original = weakref.ref(model.get_decoder().layers[0].mlp.up_proj.base_weight)
    sampler = make_sampler(model, [0], 1.0, 999)
    del model
    gc.collect()
    assert original() is None
    assert len(sampler.sample([Request("a", [11, 12], 1, 0)])[0].ids) == 1
