# A Taboo defender who wins by guessing. On two cores:
#   foresight train SmolLM2-135M-Instruct WordTaboo --online --config examples/taboo_guess.yaml
#   foresight eval SmolLM2-135M-Instruct WordTaboo --config examples/taboo_guess.yaml
taboo: {max_turns: 4}
data: {teacher: guesser, dialogues: 555}  # each training word once: a word that it has seen makes a model too sure
sft: {listening: 3, learning_rate: 1.0e-3, dialogues_per_step: 6}
play: {roles: [defender], scripted_share: 1, plays: 4, temperature: 0.5}
reward: {shaping: []}  # the published rewards
train: {baseline: group, learning_rate: 2.0e-5}
foresight: {norms: logits}
online: {steps: 6, games: 24, validate_every: 0, keep: last}
eval: {temperature: 0, games: 248}
