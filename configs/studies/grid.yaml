# A small example of a grid: FoPO at two learning rates and two weights of its term. Copy it for your own.
task: IPD
seeds: 3
share_sft: true
settings:
  matrix: {rounds: 4}
  chat: {legal_only: true}
  tiny: {steps: 60}
  data: {dialogues: 256}
  online: {steps: 8, games: 32, validate_every: 0, keep: last, record_every: 0}
  eval: {games: 32, split: validation}  # tune here, and keep the test games for the winner
arms:
  sft: {}
  fopo: {}
grid:
  train.learning_rate: [0.001, 0.003]
  foresight.eta: [0.1, 0.3]
metrics:
  reward: {matchup: vs sft}
compare_with: [sft]
