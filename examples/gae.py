"""A new algorithm in one file: generalised advantage estimation (Schulman et al., 2016) over a seat's turns.

bash scripts/fopo.sh tiny IPD --online --algo examples/gae.py:Gae --set algo.lam=0.5
"""

from foresight.api import Algorithm, Baseline, Field, Section


class GaeSettings(Section):
    """These are the algorithm's own settings."""

    lam: float = Field(default=0.8, ge=0, le=1, description="At 1 a turn gets its whole return, and at 0 one step.")


class GaeBaseline(Baseline):
    """A_t = delta_t + gamma lam A_(t+1), where delta_t = r_t + gamma V_(t+1) - V_t.

    The value V of a situation is the mean return of the turns in the same role and round.
    """

    def advantages(self, samples):
        returns = {}
        for sample in samples:
            returns.setdefault(situation(sample), []).append(sample.discounted_return)
        value = {key: sum(values) / len(values) for key, values in returns.items()}

        found = {}
        for sample in reversed(samples):  # they come in the order of play, so a seat's next turn is done first
            later = sample.next_turn
            ahead = value[situation(later)] + self.settings.lam * found[later] if later else 0.0
            found[sample] = sample.step_reward + sample.discount * ahead - value[situation(sample)]
        return [found[sample] for sample in samples]


def situation(sample):
    """Returns what the turns that share one value have in common."""
    return sample.game, sample.role, sample.round


class Gae(Algorithm):
    """This is PPO with the baseline above."""

    baseline = GaeBaseline
    Settings = GaeSettings  # --set algo.lam=...
