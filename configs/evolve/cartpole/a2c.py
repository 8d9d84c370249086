import numpy as np


class Agent:
    def __init__(self, inputs, actions):
        self.policy = np.zeros((actions, inputs))
        self.critic = np.zeros(inputs * inputs + 1)

    def probabilities(self, state):
        odds = np.exp(self.policy @ state - max(self.policy @ state))
        return odds / odds.sum()

    def features(self, state):
        return np.append(np.outer(state, state), 1.0)

    def act(self, state):
        return np.random.choice(len(self.policy), p=self.probabilities(state))

    def learn(self, state, action, reward, next_state, failed, ended):
        here = self.features(state)
        later = 0.0 if failed else self.critic @ self.features(next_state)
        advantage = reward + 0.97 * later - self.critic @ here
        self.critic += 0.1 * advantage * here / (here @ here)
        chosen = np.eye(len(self.policy))[action]
        self.policy += 0.1 * advantage * np.outer(chosen - self.probabilities(state), state)
