"""The offline loop: a fixed trainset, step by step."""

from collections.abc import Sequence
from pathlib import Path

from foresight.io.files import Record
from foresight.runtime import stopping
from foresight.runtime.progress import MetricsLog, progress_bar
from foresight.seeds import derive_seed
from foresight.training.samples import Sample
from foresight.training.state import SavedState
from foresight.training.trainer import Trainer, sampler_gap


def train_offline(trainer: Trainer, steps: Sequence[list[Sample]], seed: int, folder: Path, saved: SavedState) -> None:
    """Trains the model in place, and logs to `folder`."""
    gap = sampler_gap(trainer.scorer, steps[0])  # before restoring: these are still the sampler's weights
    samples, done = [sample for step in steps for sample in step], 0

    def collect() -> Record:
        return trainer.optimizer.state_dict() | {"foresight": [sample.foresight for sample in samples]}

    if state := saved.load():
        trainer.optimizer.load_state_dict(state)
        done = state["step"]
        for sample, term in zip(samples, state["foresight"], strict=True):
            sample.foresight = term
    metrics_log = MetricsLog(folder, done)
    with progress_bar("update", len(steps), "step", done) as bar, stopping.deferred():
        for step in range(done, len(steps)):
            metrics = trainer.step(steps[step], derive_seed(seed, "step", step), step / max(1, len(steps) - 1))
            metrics_log.write(step + 1, metrics | {"sampler_gap": gap})
            saved.save_if_due(collect, step=step + 1)
            bar.set_postfix(reward=metrics["reward"], kl=metrics["kl"], refresh=False)
            bar.update()
