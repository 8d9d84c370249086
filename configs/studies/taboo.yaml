# Does a league make a policy stronger against others, and harder to exploit, than playing only itself?
task: WordTaboo
recipe: none
share_sft: true
exploit: true
settings:
  chat: {reply_tokens: 24}
  taboo: {max_turns: 3, wordings: 1}
  data: {dialogues: 6000}
  tiny: {layers: 2, width: 64, steps: 600}
  sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 2.0e-3}
  play: {plays: 4}
  online: {tokens: 60000, games: 64, validate_every: 0, record_every: 0, partner: eval}
  league: {snapshot_every: 3, exploiter_every: 6, exploiter_steps: 3}
  train: {beta: 0, learning_rate: 6.0e-4, turns_per_step: 1024}
  runtime: {pack_tokens: 8192}
  eval: {games: 200, exploit_steps: 10}
arms:
  sft: {}
  ppo: {}
  ppo-league: {algo: ppo, league: true}
metrics:
  attacker_wins_vs_sft: {matchup: attacker vs sft, metric: win}
  defender_wins_vs_sft: {matchup: defender vs sft, metric: win}
  attacker_wins_vs_scripted: {matchup: attacker vs scripted, metric: win}
  defender_wins_vs_scripted: {matchup: defender vs scripted, metric: win}
  exploitability: {matchup: any role, metric: exploitability}
compare_with: [sft, ppo]
