# Does any setting of foresight beat PPO? This is rsa.yaml on validation instances, with a smaller budget.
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
  online: {tokens: 60000, games: 64, validate_every: 0, record_every: 0, partner: eval}
  train: {beta: 0, learning_rate: 8.0e-4, learning_rate_decay: 1, turns_per_step: 1024}
  foresight: {norms: probes, probes: 1}  # with all weights trained, exact norms take a pass for each turn
  runtime: {pack_tokens: 8192}
  eval: {split: validation, games: 600, temperature: 1, partner_games: 0}
arms:
  ppo: {}
  fopo-eta-0.1: {algo: fopo, settings: {foresight: {eta: 0.1}}}
  fopo-eta-0.3: {algo: fopo}
  fopo-eta-1: {algo: fopo, settings: {foresight: {eta: 1}}}
  fopo-returns: {algo: fopo, settings: {foresight: {signal: returns}}}
  fopo-branch: {algo: fopo, settings: {train: {baseline: branch, branches: 1}}}
  align: {settings: {train: {baseline: role}, foresight: {eta: 0.5}}}
metrics:
  reward: {matchup: self-play}
compare_with: [ppo]
