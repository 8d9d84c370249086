import numpy as np


class Agent:
    def __init__(self, inputs, actions):
        self.policy = np.zeros((actions, inputs))
        self.q = np.zeros((actions, (inputs + 1) ** 2))
        self.episodes, self.steps = [], []

    def probabilities(self, state):
        odds = np.exp(self.policy @ state - max(self.policy @ state))
        return odds / odds.sum()

    def act(self, state):
        return np.random.choice(len(self.policy), p=self.probabilities(state))

    def learn(self, state, action, reward, next_state, failed, ended):
        self.steps.append((state, action, reward, self.probabilities(state)))
        if ended:
            self.episodes = [*self.episodes[-20:], self.steps]
            self.retrace(self.steps)
            self.retrace(self.episodes[np.random.randint(len(self.episodes))])
            self.steps = []

    def retrace(self, steps):
        goal = 0.0
        for state, action, reward, behaviour in reversed(steps):
            here = np.outer(np.append(state, 1), np.append(state, 1)).ravel()
            now, q = self.probabilities(state), self.q @ here
            goal, value, ratio = reward + 0.95 * goal, now @ q, now / (behaviour + 1e-8)
            weights = np.maximum(0, 1 - 5 / (ratio + 1e-8)) * now * (q - value)
            weights[action] += min(5, ratio[action]) * (goal - value)
            self.policy += 0.03 * np.outer(weights - weights.sum() * now, state)
            self.q[action] += 0.05 * (goal - q[action]) * here / (here @ here)
            goal = min(1, ratio[action]) * (goal - q[action]) + value
