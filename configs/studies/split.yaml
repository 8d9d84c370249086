# Can bargainers learn to cooperate and still resist greed? The recipe is split-tiny, and every arm plays 7,680 games.
# No arm meets a script before its evaluation.
task: TrustAndSplit
exploit: true
settings:
  online: {steps: 120, games: 64, record_every: 0}
  train: {baseline: group}
  eval: {games: 150, partner: greedy, exploit_from: sft, exploit_steps: 40}
arms:
  sft: {}
  ppo: {}
  fopo: {}
  align: {settings: {reward: {decay: 0.98}, foresight: {eta: 10}}}
  team: {algo: ppo, settings: {train: {baseline: team}}}
  foresight: {algo: reciprocity}
metrics:
  reward: {matchup: self-play}
  honest: {matchup: self-play, metric: honest}
  greedy_earns: {matchup: vs greedy, metric: other_reward}
  best_response_earns: {matchup: any role, metric: best_response}
compare_with: [ppo]
