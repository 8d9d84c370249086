# RSA for an instruct model. SFT imitates literal players, which leaves RL something to learn. Then the speaker trains
# beside the frozen SFT listener, and the listener beside that speaker: neither can drift into a private code.
iterations: 2
data: {teacher: literal}
play: {levels: [speaker, listener]}
reward: {decay: 1}  # the reward already falls with each round
train: {hold: 0.03}  # keeps the other seat as it was
foresight: {eta: 0.1, norms: logits}  # the replies are so alike that the cheapest estimate points as well
