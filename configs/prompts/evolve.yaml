# What the model is asked to write in each built-in space of `evolve`.
cartpole: Write a reinforcement-learning agent in Python, with NumPy alone. It is a class `Agent` with `__init__(self,
  inputs, actions)`, `act(self, state)`, which returns the number of an action, and `learn(self, state, action,
  reward, next_state, failed, ended)`, which is called after every step. Its score is its return on CartPole after
  a short training.
foresight: Write a short Python function `credit(own, other, t, gamma)` for two players who learn a repeated game.
  `own` and `other` are lists of each player's advantage in each round, `t` is a round, and `gamma` is the discount.
  It returns a number, which is added to the player's advantage in round `t`. It scores well if the players learn
  to cooperate with each other, and are not exploited by a defector.
