from collections import Counter

import pytest
import torch

from foresight.config.settings import ChatSettings, RuntimeSettings
from foresight.models.legal import ReplyConstraint
from foresight.models.loading import load_chat, load_model
from foresight.models.sampling import Request, make_sampler
from foresight.models.scoring import Scorer, Span


def two_digits_that_add_up_to_3(pieces):
    return {(): ["1,", "2,", "none"], ("1,",): ["2"], ("2,",): ["1"]}.get(pieces, [])


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    ("legal", "replies"),
    [
        (lambda pieces: [] if pieces else ["1", "10", "a b"], {"1", "10", "a b"}),
        (two_digits_that_add_up_to_3, {"1,2", "2,1", "none"}),
    ],
)
def test_only_legal_replies_are_drawn_and_the_trainer_agrees_on_their_chances(backbone, legal, replies, fast):
    policy = backbone("llama3")
    chat, model = load_chat(policy.base, ChatSettings()), load_model(policy, RuntimeSettings(fast_paths=fast))
    requests = [Request(str(i), [11, 12], 9, i, ReplyConstraint(chat, legal) if i else None) for i in range(601)]
    free, *samples = make_sampler(model, chat.stop_ids, 3.0, 999).sample(requests)
    counts = Counter(chat.visible_text(sample.ids) for sample in samples)
    assert set(counts) == replies
    assert not free.allowed

    distinct = [*{tuple(sample.ids): sample for sample in samples}.values(), free]
    spans = [Span([11, 12, *s.ids], 2, 2 + len(s.ids), s.allowed or None) for s in distinct]
    scored = Scorer(model, 3.0, 999).logprobs(spans)
    for sample, logprobs in zip(distinct, scored, strict=True):
        assert logprobs.tolist() == pytest.approx(sample.logprobs, abs=1e-4)
    chances = torch.stack([logprobs.sum().exp() for logprobs in scored[:-1]])
    assert chances.sum() == pytest.approx(1)
    assert [counts[chat.visible_text(s.ids)] / 600 for s in distinct[:-1]] == pytest.approx(chances.tolist(), abs=0.06)
