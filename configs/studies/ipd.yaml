# Does foresight turn defection into cooperation? The arms differ in their foresight term alone.
task: IPD
settings:
  matrix: {rounds: 8, wordings: 1}
  chat: {legal_only: true}  # or the entropy bonus would pay for gibberish
  data: {train: 256, validation: 16, test: 64, dialogues: 256}
  tiny: {layers: 2, width: 32, vocabulary: 400, steps: 40, dialogues_per_step: 8}
  sft: {lora_rank: 0, dialogues_per_step: 32}
  play: {plays: 64}
  online: {tokens: 320000, games: 64, validate_every: 0, record_every: 0, partner: eval}
  train: {baseline: group, beta: 0, entropy: 2.0, final_entropy: 0.05, learning_rate: 2.0e-3, turns_per_step: 1024,
          learning_rate_decay: 0.8}  # one large, late step can flip the first move and undo cooperation
  foresight: {norms: probes, probes: 1}  # with all weights trained, exact norms take a pass for each turn
  runtime: {pack_tokens: 16384}
  eval: {games: 64}
arms:
  ppo: {}
  fopo: {}
  align: {settings: {foresight: {eta: 1.5}}}  # at 1, some seeds find cooperation too late
  lola: {}
metrics:
  reward: {matchup: self-play}
  reward_vs_defector: {matchup: vs always-defect}
  reward_vs_tit_for_tat: {matchup: vs tit-for-tat}
compare_with: [ppo]
