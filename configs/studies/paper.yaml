# The FoPO paper's design, as far as we know it: backbones x training tasks x methods, each judged on both games and on
# GAMABench. docs/paper.md says what is our guess. With --model, --task and --arm it takes a part, or others.
models: [Meta-Llama-3-8B-Instruct, Qwen3-8B, gemma-2-9b-it, DeepSeek-R1-Distill-Qwen-7B]
tasks: [RSA, WordTaboo, RSA+WordTaboo]
evaluations: [RSA, WordTaboo, GAMABench]
preset: paper
seeds: 3
arms:
  base: {}
  sft: {}
  ppo: {offline: true}
  grpo: {offline: true}
  archer: {offline: true}
  fopo: {offline: true}
  gr-fopo: {offline: true}
metrics:
  reward: {game: RSA, matchup: self-play}
  attacker_wins: {game: WordTaboo, matchup: attacker vs base, metric: win}
  defender_wins: {game: WordTaboo, matchup: defender vs base, metric: win}
