# RSA for an instruct model. SFT imitates literal players, which leaves RL something to learn. Then the speaker trains
# beside the frozen SFT listener, and the listener beside that speaker: neither can drift into a private code.
iterations: 6  # the clip lets each take only about a quarter off a mistake's probability
data: {teacher: literal}
play:
  games: 1000
  levels: [speaker, listener]
  scripted_share: 0.5  # beside a script, which makes no mistakes, the reward is the learner's doing alone
  scripts: [literal]
reward: {decay: 1}  # the reward already falls with each round
train:
  learning_rate: 8.0e-5
  hold: 0.03  # keeps the other seat as it was
foresight: {eta: 0.1, norms: logits}  # the replies are so alike that the cheapest estimate points as well
