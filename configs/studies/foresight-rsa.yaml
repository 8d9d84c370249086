# Foresight on boards that even rational players need two rounds for. The speaker learns beside the frozen SFT listener.
# All arms have the same SFT, losses, baseline and number of games, and differ in their foresight term alone.
task: RSA
recipe: none
seeds: 10
share_sft: true
settings:
  rsa: {objects: 5, features: 4, pair_count: 4, wordings: 1, shuffle_columns: false, rational_rounds: [2], word_only: true}
  data: {teacher: literal, train: 1500, validation: 150, test: 300, dialogues: 8000}
  tiny: {layers: 3, width: 64, vocabulary: 900, phrases: true, names: true, steps: 30}
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 2, listening: 1}
  play: {plays: 4, roles: [speaker]}
  reward: {decay: 1}
  online: {steps: 120, games: 64, validate_every: 0, keep: last, record_every: 0}
  train: {baseline: group, beta: 0, hold: 0, listening: 0, learning_rate: 1.5e-3, learning_rate_decay: 0.5, turns_per_step: 1024}
  foresight: {norms: exact}
  runtime: {pack_tokens: 8192}
  eval: {games: 300, temperature: 0, partner_games: null}
arms:
  ppo: {}
  fopo: {settings: {foresight: {eta: 0.1, norms: logits}}}
  align: {settings: {foresight: {eta: 0.3}}}
  belief: {}
metrics:
  rsa_reward: {matchup: speaker with rational}
  rsa_training_reward: {training: true}
  rsa_games: {training: true, reach: 0.8}
compare_with: [ppo]
