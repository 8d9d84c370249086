from dataclasses import replace

import pytest
import torch

from foresight.config.settings import ForesightSettings, TrainSettings
from foresight.resolve.choices import Choices
from foresight.training.data.encode import Example
from tests.backbones import BACKBONES
from tests.oracle import (
    awkward_spans,
    gradient_of,
    relative_error,
    stock_logprobs,
    stock_model,
    stock_table,
    take_gradient,
)
from tests.training.samples import all_samples, trainer_for

REPLY = ForesightSettings(term="reply")


def our_gradient(scorer, samples, settings, foresight):
    metrics = trainer_for(scorer, settings, foresight).add_gradient(samples)
    return take_gradient(scorer.model), metrics


def surrogate(ratio, advantage):
    return torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)


def published_direction(stock, reference, rows, eta):
    """The mean over turns of: grad O_k - beta grad KL + eta (O_k grad r_m)^T (grad r_k grad O_m)."""
    turns = {}
    for row in rows:
        for turn, span in zip(row.turns, row.spans, strict=True):
            logprobs = stock_logprobs(stock, span, 1.2)
            ratio = (logprobs - torch.tensor(turn.logprobs)).mean().exp()
            d = stock_logprobs(reference, span, 1.2).detach() - logprobs
            turns[row.episode, turn.index] = ratio, surrogate(ratio, turn.discounted_return), (d.exp() - d - 1).mean()
    direction = 0
    for (episode, k), (r_k, o_k, kl) in turns.items():
        direction += gradient_of(o_k, stock) - 0.2 * gradient_of(kl, stock)
        if (episode, k + 1) in turns:
            r_m, o_m, _ = turns[episode, k + 1]
            mixed = torch.outer(gradient_of(o_m, stock), gradient_of(r_k, stock))
            direction += eta * (o_k.detach() * gradient_of(r_m, stock)) @ mixed
    return direction / len(turns)


@pytest.mark.parametrize("family", BACKBONES)
def test_with_the_paper_preset_fopo_is_the_published_formula(backbone, scorer_for, rows_for, family):
    policy = backbone(family)
    stock, reference = stock_model(policy), stock_model(replace(policy, checkpoint=None))
    rows = rows_for(stock, temperature=1.2, drift=0.4)
    rehearsal = [Example(awkward_spans()[:2]), Example(awkward_spans()[2:3])]
    cross_entropy = -torch.cat([stock_logprobs(stock, span) for span in awkward_spans()[:3]]).mean()

    def ours(algorithm, *assignments):
        config, _ = Choices("RSA", preset="paper", assignments=assignments).resolve(algorithm)
        samples = all_samples(rows, config.train)
        for sample in samples:
            sample.reference = stock_logprobs(reference, sample.span, 1.2).detach().float()
        scorer = scorer_for(policy, config.play.temperature, budget=60, gradient_checkpointing=True)
        metrics = trainer_for(scorer, config.train, config.foresight, rehearsal).add_gradient(samples)
        assert 0 < metrics["clip_share"] < 1
        return take_gradient(scorer.model)

    true_fopo, true_ppo = (
        0.5 * gradient_of(cross_entropy, stock) - published_direction(stock, reference, rows, eta) for eta in (0.1, 0)
    )
    fopo, ppo = ours("fopo"), ours("ppo")
    assert relative_error(fopo, true_fopo) < 1e-4
    assert relative_error(ppo, true_ppo) < 1e-4
    assert relative_error(fopo - ppo, true_fopo - true_ppo) < 1e-4
    assert relative_error(fopo, ppo) > 0.01
    assert torch.equal(ours("fopo", "foresight.eta=0"), ppo)


@pytest.mark.parametrize("per_token", [False, True])
def test_the_default_form_rescales_the_term_inside_the_clip(backbone, scorer_for, rows_for, per_token):
    settings = TrainSettings(beta=0, entropy=0.1, clip_per_token=per_token)
    stock = stock_model(backbone("llama3"))
    samples = all_samples(rows_for(stock, drift=0.4), settings)
    for sample in samples:
        sample.sampled = sample.sampled + torch.linspace(-0.3, 0.3, len(sample.span))
    log_ratios = {sample: stock_logprobs(stock, sample.span) - sample.sampled for sample in samples}
    ratios = {sample: log_ratios[sample].mean().exp() for sample in samples}

    def term(k, m):
        slope = gradient_of(ratios[m], stock) @ gradient_of(surrogate(ratios[m], m.advantage), stock)
        return surrogate(ratios[k], k.advantage).item() * slope.item()

    terms = torch.tensor([0 if k is k.dialogue[-1] else term(k, k.dialogue[k.index + 1]) for k in samples])
    terms *= torch.tensor([sample.advantage for sample in samples]).norm() / terms.norm()
    gain = 0
    for sample, extra in zip(samples, terms, strict=True):
        ratio, table = log_ratios[sample].exp() if per_token else ratios[sample], stock_table(stock, sample.span)
        gain += len(sample.span) * surrogate(ratio, sample.advantage + 0.3 * extra).mean()
        gain += 0.1 * torch.distributions.Categorical(logits=table).entropy().sum()
    truth = gradient_of(-gain / sum(len(sample.span) for sample in samples), stock)
    gradient, metrics = our_gradient(scorer_for(backbone("llama3")), samples, settings, REPLY)
    assert relative_error(gradient, truth) < 1e-4
    assert metrics["foresight_size"] == pytest.approx(0.3 * metrics["advantage_size"])


def test_at_ratio_1_it_is_the_policy_gradient(backbone, scorer_for, rows_for):
    settings, stock = TrainSettings(), stock_model(backbone("qwen3"))
    samples = all_samples(rows_for(stock), settings)
    reinforce = sum(sample.advantage * stock_logprobs(stock, sample.span).sum() for sample in samples)
    gradient, metrics = our_gradient(scorer_for(backbone("qwen3")), samples, settings, ForesightSettings())
    assert relative_error(gradient, gradient_of(-reinforce / sum(len(m.span) for m in samples), stock)) < 1e-4
    assert metrics["kl"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("budget", "checkpointing"), [(1, False), (35, False), (70, True)])
def test_the_gradient_does_not_depend_on_micro_batches(backbone, scorer_for, rows_for, budget, checkpointing):
    policy, settings = backbone("gemma2"), TrainSettings(entropy=0.05)
    samples = all_samples(rows_for(stock_model(policy), drift=0.4), settings)
    whole, _ = our_gradient(scorer_for(policy), samples, settings, REPLY)
    scorer = scorer_for(policy, budget=budget, gradient_checkpointing=checkpointing)
    assert len(list(scorer.packs([sample.span for sample in samples]))) > 1
    assert relative_error(our_gradient(scorer, samples, settings, REPLY)[0], whole) < 1e-5


@pytest.mark.parametrize("foresight", [REPLY, ForesightSettings(term="reply", form="published", eta=0)])
@pytest.mark.parametrize("shift", [100, -100])
@pytest.mark.parametrize("per_token", [False, True])
def test_gradients_are_finite_at_huge_log_ratios(backbone, scorer_for, rows_for, shift, per_token, foresight):
    settings = TrainSettings(clip_per_token=per_token)
    samples = all_samples(rows_for(stock_model(backbone("llama3"))), settings)
    for sample in samples:
        sample.sampled, sample.reference = sample.sampled + shift, sample.reference - shift
    samples[0].weight = 0
    gradient, _ = our_gradient(scorer_for(backbone("llama3")), samples, settings, foresight)
    assert gradient.float().isfinite().all()
    assert gradient.any()


def test_the_reference_moves_the_gradient(backbone, scorer_for, rows_for):
    settings, scorer = TrainSettings(beta=0.5), scorer_for(backbone("llama3"))
    samples = all_samples(rows_for(stock_model(backbone("llama3"))), settings)
    before, _ = our_gradient(scorer, samples, settings, REPLY)
    samples[0].reference = samples[0].reference + 1
    assert relative_error(our_gradient(scorer, samples, settings, REPLY)[0], before) > 0.01


@pytest.mark.parametrize("term", ["reply", "align", "lola"])
def test_a_frozen_seat_is_looked_ahead_to_but_not_trained(backbone, scorer_for, rows_for, term):
    stock, settings = stock_model(backbone("llama3")), TrainSettings(baseline="none", turn_weight="one")
    rows = rows_for(stock, lengths=[6])
    rows[1].weight = 0
    samples = all_samples(rows, settings)
    gradient, _ = our_gradient(scorer_for(backbone("llama3")), samples, settings, ForesightSettings(term=term))
    assert [sample.role for sample in samples] == ["a"] * 3
    assert any(sample.foresight for sample in samples)
    gain = sum((sample.advantage + sample.foresight) * stock_logprobs(stock, sample.span).mean() for sample in samples)
    assert relative_error(gradient, gradient_of(-gain / 3, stock)) < 1e-4


@pytest.mark.parametrize("family", ["llama3", "gemma2"])
def test_lola_is_the_gradient_through_the_counterparts_learning_step(backbone, scorer_for, rows_for, family):
    """Differentiates g . grad V_other by autograd, twice, where V_other is a surrogate with the right second order."""
    stock, settings = stock_model(backbone(family)), TrainSettings(turn_weight="one", beta=0)
    samples = all_samples(rows_for(stock, lengths=(6, 4, 2)), settings)
    logp = {sample: stock_logprobs(stock, sample.span).sum() for sample in samples}
    at = {(sample.episode_id, sample.role, sample.round): sample for sample in samples}
    other = {sample: at[sample.episode_id, "b" if sample.role == "a" else "a", sample.round] for sample in samples}
    g = gradient_of(sum(other[sample].advantage * logp[sample] for sample in samples) / 3, stock)

    # Each turn's log-prob is a variable of its own, once as the shaper's and once as the counterpart's.
    mine, theirs = (torch.zeros(len(samples), dtype=torch.float64, requires_grad=True) for _ in "mt")
    value = 0
    for paid in samples:
        game = [
            (i, sample)
            for i, sample in enumerate(samples)
            if sample.dialogue is paid.dialogue and sample.round <= paid.round
        ]
        for i, shaper in ((i, sample) for i, sample in game if sample.role != paid.role):
            for j, learner in ((j, sample) for j, sample in game if sample.role == paid.role):
                if max(shaper.round, learner.round) == paid.round:
                    value += 0.8 ** abs(shaper.round - learner.round) * paid.advantage * mine[i] * theirs[j]
    (step,) = torch.autograd.grad(value, theirs, create_graph=True)
    (truth,) = torch.autograd.grad(
        step @ torch.stack([gradient_of(logp[sample], stock) @ g for sample in samples]), mine
    )

    raw = ForesightSettings(term="lola", form="published", eta=1)
    our_gradient(scorer_for(backbone(family), budget=60), samples, settings, raw)
    assert relative_error(torch.tensor([sample.foresight for sample in samples]), truth) < 1e-4


def test_returns_can_stand_for_advantages_inside_the_term(backbone, scorer_for, rows_for):
    rows, scorer = rows_for(stock_model(backbone("llama3")), lengths=(5, 2, 4)), scorer_for(backbone("llama3"))

    def terms(baseline, signal):
        settings = TrainSettings(baseline=baseline)
        samples = all_samples(rows, settings)
        our_gradient(scorer, samples, settings, ForesightSettings(term="reply", form="published", signal=signal))
        return [sample.foresight for sample in samples]

    assert terms("role", "returns") == terms("none", "advantages") != terms("role", "advantages")
