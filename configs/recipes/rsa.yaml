# RSA for a large model: the speaker trains beside the frozen SFT listener, which transfers to unseen partners.
play: {roles: [speaker]}
reward: {decay: 1}  # the reward already falls with each round
train: {hold: 0.03}  # keeps the listener as it was
foresight: {eta: 0.1}
