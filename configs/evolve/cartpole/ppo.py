import numpy as np


class Agent:
    def __init__(self, inputs, actions):
        self.policy = np.zeros((actions, inputs))
        self.steps = []

    def probabilities(self, states):
        logits = states @ self.policy.T
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        return odds / odds.sum(-1, keepdims=True)

    def act(self, state):
        return np.random.choice(len(self.policy), p=self.probabilities(state))

    def learn(self, state, action, reward, next_state, failed, ended):
        self.steps.append((state, action, reward, ended))
        if not ended or len(self.steps) < 300:
            return
        states, actions, returns, ends = map(np.array, zip(*self.steps, strict=True))
        for t in reversed(range(len(returns) - 1)):
            returns[t] += 0.97 * returns[t + 1] * (not ends[t])
        features = np.c_[states**2, np.ones(len(states))]
        advantages = returns - features @ np.linalg.lstsq(features, returns)[0]
        advantages /= advantages.std() + 1e-8
        chosen = np.eye(len(self.policy))[actions]
        old = (self.probabilities(states) * chosen).sum(1)
        for _ in range(10):
            now = self.probabilities(states)
            ratio = (now * chosen).sum(1) / old
            free = np.where(advantages > 0, ratio < 1.2, ratio > 0.8)
            self.policy += 3 * ((chosen - now).T * free * ratio * advantages) @ states / len(states)
        self.steps = []
