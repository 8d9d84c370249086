# Can self-play improve on literal players, and does foresight help? SFT imitates players who ignore pragmatics.
task: RSA
recipe: none
share_sft: true
settings:
  rsa: {objects: 4, features: 4, pair_count: 4, wordings: 1, shuffle_columns: false}
  data: {teacher: literal, train: 5000, validation: 300, test: 400, dialogues: 12000}
  tiny: {layers: 3, width: 64, vocabulary: 900, phrases: true, steps: 150}  # each of the 16 objects is one token
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 4.0e-3, epochs: 4}
  play: {plays: 4}
  reward: {decay: 1}  # the reward already falls with each round, and a discount on top pays for guessing early
  online: {tokens: 400000, games: 64, validate_every: 0, record_every: 0, partner: eval}
  train: {beta: 0, learning_rate: 8.0e-4, learning_rate_decay: 1, turns_per_step: 1024}
  foresight: {norms: probes, probes: 1}  # with all weights trained, exact norms take a pass for each turn
  runtime: {pack_tokens: 8192}
  eval: {games: 400, temperature: 1, partner_games: 200}
arms:
  sft: {}
  ppo: {}
  fopo: {}
  grpo: {}
  gr-fopo: {}
  archer: {}
metrics:
  reward: {matchup: self-play}
  reward_as_speaker: {matchup: speaker with rational}
  reward_as_listener: {matchup: listener with rational}
compare_with: [sft, ppo]
