import numpy as np


class Agent:
    def __init__(self, inputs, actions):
        self.policy = np.zeros((actions, inputs))
        self.slopes, self.rewards = [], []

    def probabilities(self, state):
        odds = np.exp(self.policy @ state - max(self.policy @ state))
        return odds / odds.sum()

    def act(self, state):
        return np.random.choice(len(self.policy), p=self.probabilities(state))

    def learn(self, state, action, reward, next_state, failed, ended):
        chosen = np.eye(len(self.policy))[action]
        self.slopes.append(np.outer(chosen - self.probabilities(state), state))
        self.rewards.append(reward)
        if ended:
            discounts = 0.99 ** np.arange(len(self.rewards))
            returns = np.cumsum((self.rewards * discounts)[::-1])[::-1] / discounts
            advantages = (returns - returns.mean()) / (returns.std() + 1e-8)
            self.policy += 0.3 * np.tensordot(advantages, self.slopes, 1)
            self.slopes, self.rewards = [], []
