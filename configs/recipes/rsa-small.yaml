# RSA for SmolLM2-135M. SFT imitates literal players, which leaves RL something to learn. The speaker then trains beside
# the literal script, which cannot drift into a private code with it. The rational script is met only in evaluation.
data: {teacher: literal, dialogues: 384}
play: {games: 768, roles: [speaker], scripted_share: 1, scripts: [literal]}
train: {learning_rate: 2.0e-4, turns_per_step: 48, hold: 0.03}  # `hold` keeps the listener as it was
reward: {decay: 1}  # the reward already falls with each round
foresight: {eta: 0.1, norms: logits}  # the replies are so alike that the cheapest estimate points as well
eval: {games: 128, temperature: 0}
