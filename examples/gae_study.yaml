# Compares an algorithm and a reward of one's own with PPO, all from one SFT. From the checkout:
#   foresight study examples/gae_study.yaml
# At this size it shows how such a study is set up, and nothing about which arm is better.
task: RSA
preset: smoke
seeds: 3
share_sft: true
settings:
  online: {tokens: 3000, validate_every: 0}
arms:
  ppo: {}
  gae: {algo: "examples/gae.py:Gae", settings: {algo: {lam: 0.5}}}
  length-penalty: {algo: ppo, settings: {reward: {shaping: ["examples/length_penalty.py:length_penalty"]}}}
compare_with: [ppo]
