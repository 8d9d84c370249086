import numpy as np


class Agent:
    def __init__(self, inputs, actions):
        self.waves = np.random.randn(inputs, 64)
        self.phases = np.random.uniform(0, 6.3, 64)
        self.q = np.zeros((64, actions))
        self.target = self.q.copy()
        self.memory = []

    def features(self, states):
        return np.cos(states @ self.waves + self.phases) / 6

    def act(self, state):
        if np.random.rand() < max(0.02, 1 - len(self.memory) / 3000):
            return np.random.randint(self.q.shape[1])
        return np.argmax(self.features(state) @ self.q)

    def learn(self, state, action, reward, next_state, failed, ended):
        self.memory.append((state, action, reward, next_state, failed))
        if len(self.memory) % 4:
            return
        batch = [self.memory[i] for i in np.random.randint(len(self.memory), size=32)]
        states, actions, rewards, next_states, failures = map(np.array, zip(*batch, strict=True))
        goals = rewards + 0.95 * ~failures * (self.features(next_states) @ self.target).max(1)
        here = self.features(states)
        errors = np.eye(self.q.shape[1])[actions] * (goals[:, None] - here @ self.q)
        self.q += 0.1 * here.T @ errors
        if len(self.memory) % 100 == 0:
            self.target = self.q.copy()
