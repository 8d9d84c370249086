# Does what RL teaches hold beside a stranger? SFT imitates literal players, and nobody meets the rational script
# before the evaluation.
task: RSA
recipe: none
share_sft: true
settings:
  rsa: {objects: 4, features: 4, pair_count: 4, wordings: 1, shuffle_columns: false}
  data: {teacher: literal, train: 5000, validation: 400, test: 600, dialogues: 10000}
  tiny: {layers: 3, width: 64, vocabulary: 900, phrases: true, names: true, steps: 30}
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 3}
  play: {plays: 2, roles: []}
  reward: {decay: 1}  # the reward already falls with each round, and a discount on top pays for guessing early
  online: {steps: 300, games: 128, validate_every: 0, record_every: 0}
  train: {beta: 0, hold: 0, listening: 0.3, learning_rate: 1.5e-3, learning_rate_decay: 0.8, turns_per_step: 128}
  runtime: {pack_tokens: 8192}
  eval: {games: 600, cross_games: 200, temperature: 0, partner_games: null}
arms:
  sft: {}
  self-play: {algo: grpo}
  grounded: {algo: grpo, settings: {play: {levels: [speaker, listener]}, train: {hold: 0.03}}}
metrics:
  reward: {matchup: self-play}
  reward_as_speaker: {matchup: speaker with rational}
  reward_as_listener: {matchup: listener with rational}
  reward_across_seeds: {matchup: across seeds}
compare_with: [sft, self-play]
