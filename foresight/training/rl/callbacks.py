"""What a callback is shown after each step of RL."""

from dataclasses import dataclass, field

from foresight.episode import Episode


@dataclass
class Step:
    """A finished step of RL. Numbers that a callback adds to `metrics` are logged with the others."""

    number: int  # counted from 1, and offline within the iteration
    metrics: dict[str, float]
    episodes: list[Episode] = field(repr=False)  # those trained on, with each trained turn's `credit`
    stopped: bool = False

    def stop(self) -> None:
        """Ends the run after this step. It then counts as finished, and its checkpoint is saved."""
        self.stopped = True
