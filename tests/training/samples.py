"""Samples and trainers from settings alone, without a run."""

from foresight.algorithms.ppo import Ppo
from foresight.algorithms.registry import parts_of
from foresight.config.schema import Config
from foresight.config.settings import ForesightSettings
from foresight.training.data.samples import assign_advantages, make_samples
from foresight.training.update.policy import TrainedPolicy
from foresight.training.update.trainer import Trainer

NO_FORESIGHT = ForesightSettings()


def all_samples(rows, settings):
    """The trained samples, with their advantages."""
    samples, config = make_samples(rows, settings), Config(train=settings)
    assign_advantages(samples, parts_of(Ppo, config).baseline(config, None))
    return [sample for sample in samples if sample.weight]


def trainer_for(scorer, settings, foresight=NO_FORESIGHT, rehearsal=(), algorithm=Ppo, task=None, chat=None):
    config = Config(train=settings, foresight=foresight)
    return Trainer(TrainedPolicy(scorer, foresight, task, chat), parts_of(algorithm, config), config, rehearsal)
