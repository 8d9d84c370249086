"""A user's file of parts. Each one remembers something from step to step that changes the weights."""

from foresight.api import Algorithm, Baseline, ForesightTerm, Loss, Section


class Counting:
    calls = 0

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


class Shifted(Counting, Baseline):
    def advantages(self, samples):
        self.calls += 1
        return [sample.discounted_return - self.settings.shift * self.calls for sample in samples]


class ByRound(Counting, ForesightTerm):
    def terms(self, dialogues):
        self.calls += 1
        return {turn: turn.round + self.calls for dialogue in dialogues for turn in dialogue[1:]}


class Squared(Loss):
    weight = 0.7

    def per_turn(self, scores, samples):
        return scores.means(scores.logprobs) ** 2


class Openings(Counting, Loss):
    @property
    def weight(self):
        return 0.4 * self.calls

    def targets(self, dialogues):
        self.calls += 1
        return [dialogue[0].span for dialogue in dialogues]


class MineSettings(Section):
    shift: float = 0.25


class Mine(Algorithm):
    baseline, foresight, losses, Settings = Shifted, ByRound, (Squared, Openings), MineSettings


def doubled(episode, role, reward):
    return 2 * reward


def stop_at_2(step):
    step.metrics["games"] = len(step.episodes)
    if step.number == 2:
        step.stop()
