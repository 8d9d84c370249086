# Foresight in Taboo. `tiny` cannot spell a new word, so the games are held out and their 24 words are not.
# The attacker learns against the frozen SFT defender. The arms differ in their foresight term alone.
task: WordTaboo
recipe: none
seeds: 10
share_sft: true
settings:
  chat: {reply_tokens: 24}
  taboo: {max_turns: 3, wordings: 1, shared_words: 24}
  data: {teacher: scripted, dialogues: 3000}
  tiny: {layers: 2, width: 64, vocabulary: 1200, phrases: true, names: true, steps: 30}
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 2, listening: 1}
  play: {plays: 4, roles: [attacker]}
  reward: {decay: 1}
  online: {steps: 20, games: 64, validate_every: 0, keep: last, record_every: 0}
  train: {baseline: group, beta: 0, hold: 0, listening: 0, learning_rate: 2.5e-3, learning_rate_decay: 0.5, turns_per_step: 1024}
  foresight: {norms: exact}
  runtime: {pack_tokens: 8192}
  eval: {games: 200, temperature: 1, partner_games: null}
arms:
  ppo: {}
  fopo: {settings: {foresight: {eta: 0.5, norms: logits}}}
  align: {settings: {foresight: {eta: 0.3}}}
  belief: {}
metrics:
  taboo_reward: {matchup: attacker vs sft}
  taboo_reward_vs_scripted: {matchup: attacker vs scripted}
  taboo_games: {training: true, reach: 0.68}
compare_with: [ppo]
