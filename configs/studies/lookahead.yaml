# What is looking ahead worth, in play and as training? On boards that even rational players need two rounds for, the
# speaker learns beside the frozen SFT listener. The rational script is met only in evaluation.
task: RSA
recipe: none
share_sft: true
settings:
  rsa: {objects: 5, features: 4, pair_count: 4, wordings: 1, shuffle_columns: false, rational_rounds: [2], word_only: true}
  data: {teacher: literal, train: 1500, validation: 150, test: 300, dialogues: 8000}
  tiny: {layers: 3, width: 64, vocabulary: 900, phrases: true, names: true, steps: 30}
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 2, listening: 1}
  play: {roles: [speaker]}
  reward: {decay: 1}
  online: {tokens: 150000, games: 64, validate_every: 0, keep: last, record_every: 0}
  train: {per_role: true, beta: 0, learning_rate: 1.5e-3, learning_rate_decay: 0.5, turns_per_step: 1024}
  runtime: {pack_tokens: 8192}
  eval: {games: 200, temperature: 0}
arms:
  sft: {}
  sft-lookahead: {algo: sft, lookahead: true}
  ppo: {settings: {train: {baseline: group}}}
  lookahead: {settings: {online: {games: 12}}}
metrics:
  reward_as_speaker: {matchup: speaker with rational}
  reward_as_listener: {matchup: listener with rational}
  reward: {matchup: self-play}
compare_with: [sft, ppo]
