from foresight.training.baseline import Baseline
from foresight.training.samples import make_samples


def all_samples(rows, settings):
    """The trained samples, with their advantages."""
    samples = make_samples(rows, settings)
    Baseline(settings).assign(samples)
    return [sample for sample in samples if sample.weight]
