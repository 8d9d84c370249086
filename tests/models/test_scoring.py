import pytest
import torch

from foresight.config.settings import RuntimeSettings
from foresight.models import attention, packing
from foresight.models.loading import load_model, prepare_for_training
from foresight.models.scoring import Scorer
from tests.backbones import FAMILIES
from tests.oracle import awkward_spans, gradient_of, relative_error, stock_logprobs, stock_model, take_gradient


@pytest.mark.usefixtures("onednn")
@pytest.mark.parametrize("family", FAMILIES)
def test_alone_padded_and_packed_give_the_same_log_probs_and_gradients(backbone, family):
    spans, stock = awkward_spans(), stock_model(backbone(family))
    truth = [stock_logprobs(stock, span, 0.7) for span in spans]
    true_gradient = gradient_of(sum((i + 1) * logprobs.sum() for i, logprobs in enumerate(truth)), stock)
    for fast, budget, checkpointing in [(True, 999, False), (True, 40, True), (True, 1, False), (False, 999, True)]:
        runtime = RuntimeSettings(fast_paths=fast, gradient_checkpointing=checkpointing)
        scorer = Scorer(prepare_for_training(load_model(backbone(family), runtime), runtime), 0.7, budget)
        assert attention.takes_layouts(scorer.model) == (fast and family != "bloom")
        assert (torch.cat(scorer.logprobs(spans)) - torch.cat(truth)).abs().max() < 1e-4
        for pack in scorer.packs(spans):
            scores = scorer.score(spans, pack)
            (scores.sums(scores.logprobs) @ (torch.tensor(scores.members) + 1.0)).backward()
        assert relative_error(take_gradient(scorer.model), true_gradient) < 1e-4


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of PyTorch has no oneDNN")
@pytest.mark.usefixtures("onednn")
def test_with_an_adapter_every_frozen_product_goes_through_onednn(backbone):
    scorer = Scorer(load_model(backbone("llama3"), RuntimeSettings()), 1.0, 999)
    with torch.profiler.profile() as profile:
        scorer.logprobs(awkward_spans())
    calls = {event.key: event.count for event in profile.key_averages()}
    assert calls["mkldnn::_linear_pointwise"] == 7 * scorer.model.config.num_hidden_layers + 1


def test_a_pack_holds_each_distinct_prefix_once():
    sequences = [span.row[: span.end] for span in awkward_spans()]
    (pack,) = packing.pack(sequences, 999, packing.share_prefixes)
    assert len(pack.ids) == len({tuple(ids[: n + 1]) for ids in sequences for n in range(len(ids))})


@pytest.mark.parametrize("sharing", [packing.share_prefixes, packing.share_rows, packing.share_nothing])
def test_packs_keep_to_the_budget_and_lose_nothing(sharing):
    sequences, found = [span.row[: span.end] for span in awkward_spans(1)], {}
    for pack in packing.pack(sequences, 45, sharing):
        assert len(pack.ids) <= 45
        for member, row in pack.members.items():
            places = pack.rows[row].places[: len(sequences[member])]
            assert [pack.positions[place] for place in places] == list(range(len(places)))
            found[member] = [pack.ids[place] for place in places]
    assert found == dict(enumerate(sequences))
