# SFT imitates literal RSA players, which leaves self-play something to learn.
data: {teacher: literal, dialogues: 384, test: 400}
train: {learning_rate: 3.0e-4, learning_rate_decay: 1}
online: {steps: 36, validate_every: 0}
eval: {games: 400, temperature: 1, cross_games: 0}
