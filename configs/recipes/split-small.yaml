# TrustAndSplit for SmolLM2-135M, with talk in sentences. It learns which hand wins from the honest teacher, and not from
# the erratic one. A second, short SFT on that one then gives RL more to explore: see docs/results.md.
split: {rounds: 3}
chat: {reply_tokens: 16, legal_only: true}
data: {teacher: honest, dialogues: 192}
sft: {dialogues_per_step: 2}
play: {plays: 16}
online: {steps: 16, games: 32, validate_every: 0, keep: last}
train: {beta: 0, learning_rate: 1.0e-4, turns_per_step: 192}  # a batch is one whole group
eval: {games: 48, cross_games: 0}
