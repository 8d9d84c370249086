# Can self-play improve on literal players, and does foresight help? SFT imitates players who ignore pragmatics.
task: RSA
share_sft: true
settings:
  rsa: {objects: 4, features: 4, pair_count: 4, wordings: 1}
  data: {teacher: literal, train: 5000, validation: 300, test: 400, dialogues: 24000}
  tiny: {layers: 3, width: 64, vocabulary: 512, steps: 1500, dialogues_per_step: 16}
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 2.0e-3}
  play: {plays: 4}
  online: {tokens: 100000, games: 64, validate_every: 0, record_every: 0}
  train: {learning_rate: 3.0e-4, turns_per_step: 1024}
  foresight: {norms: probes, probes: 2}  # with all weights trained, exact norms take a pass for each turn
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
