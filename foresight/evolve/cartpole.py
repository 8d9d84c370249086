"""The space of whole RL agents, scored on Gymnasium's CartPole and held out on its Acrobot."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any, ClassVar

from foresight.evolve.sandbox import Call, Candidate, CandidateFailure
from foresight.evolve.space import Space, shipped_seeds
from foresight.games.prompts import templates
from foresight.runtime import require

# What each number of a state is divided by, so that one agent can take either task.
_SCALES = {"CartPole-v1": (2.4, 2.0, 0.21, 2.0), "Acrobot-v1": (1.0, 1.0, 1.0, 1.0, 4.0, 8.0)}
_TEST_EPISODES = 5


class CartPole(Space):
    """An agent learns for `evolve.steps` steps, and its fitness is its mean return in the episodes after that."""

    name = "cartpole"
    task = templates("evolve")[name]
    seeds: ClassVar[Mapping[str, str]] = shipped_seeds("cartpole")
    reply_tokens = 640
    has_held_out = True

    def fitness(self, candidate: Candidate, seed: int, held_out: bool) -> float:
        name = "Acrobot-v1" if held_out else "CartPole-v1"
        with require("gymnasium", "evolve").make(name) as env:
            env.reset(seed=seed)
            candidate.calls([Call("Agent", [len(_SCALES[name]), int(env.action_space.n)], keep_as="the agent")])
            left = self.settings.steps
            while left:
                left -= len(_episode(env, _SCALES[name], candidate, learning_steps=left))
            return fmean(sum(_episode(env, _SCALES[name], candidate, 0)) for _ in range(_TEST_EPISODES))


def _episode(env: Any, scales: tuple[float, ...], candidate: Candidate, learning_steps: int) -> list[float]:
    """Returns an episode's rewards. With `learning_steps` the agent learns, and the episode ends after so many."""
    state, rewards = env.reset()[0] / scales, list[float]()
    action = candidate.call("the agent.act", state)
    while True:
        if type(action) is not int or not 0 <= action < env.action_space.n:
            raise CandidateFailure(f"It answered {action!a:.60}, which is no action.")
        seen, reward, failed, cut_off, _ = env.step(action)
        rewards.append(float(reward))
        next_state, ended = seen / scales, bool(failed or cut_off or len(rewards) == learning_steps)
        step = [state, action, rewards[-1], next_state, bool(failed), ended]
        calls = [Call("the agent.learn", step, keep_as="its result")] if learning_steps else []
        answers = candidate.calls(calls if ended else [*calls, Call("the agent.act", [next_state])])
        if ended:
            return rewards
        state, action = next_state, answers[-1]
