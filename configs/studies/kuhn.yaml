# Does a moving anchor bring self-play to an equilibrium? Both arms have the same baseline, entropy bonus and games.
task: openspiel:kuhn_poker
share_sft: true
settings:
  chat: {legal_only: true}
  data: {train: 512, validation: 16, test: 64, dialogues: 256}
  tiny: {layers: 2, width: 64, vocabulary: 400, steps: 60, dialogues_per_step: 8, phrases: true}
  sft: {lora_rank: 0, dialogues_per_step: 32}
  play: {plays: 8}
  reward: {decay: 1}
  online: {steps: 600, games: 128, validate_every: 0, record_every: 0}
  train: {baseline: group, entropy: 0.05, learning_rate: 2.0e-3, learning_rate_decay: 1, turns_per_step: 4096}
  runtime: {pack_tokens: 16384}
  eval: {games: 64, exact: true}
arms:
  ppo: {}
  magnet: {}
metrics:
  exploitability: {matchup: exact, metric: exploitability}
compare_with: [ppo]
