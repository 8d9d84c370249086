# Release 0.1's preset, for the runs that began with it. Do not edit.
runtime: {gradient_checkpointing: true, pack_tokens: 4096, parallel_games: 32, save_seconds: 300}
rsa: {objects: 8, features: 5}
chat: {reply_tokens: 256}
data: {train: 18000, validation: 1000, test: 1000, dialogues: 15000}
sft: {kl: 0.1, dialogues_per_step: 32}
play: {games: 3000, plays: 1, temperature: 1.2}
train: {turn_weight: one, beta: 0.2, sft_mix: 0.5, turns_per_step: 128}
foresight: {form: published, eta: 0.1}
eval: {games: 1000}

cases:
  - when: {model: [gemma-2-9b-it]}
    runtime: {pack_tokens: 2048, parallel_games: 16}
  - when: {model: [Qwen3-14B]}
    runtime: {parallel_games: 24, vllm_memory: 0.55}
  - when: {model: [DeepSeek-R1-Distill-Qwen-7B]}
    runtime: {parallel_games: 64}
  - when: {algo: [ppo, fopo]}
    train: {baseline: none}
  - when: {algo: [grpo, gr-fopo]}
    play: {plays: 4}
  - when: {task: [WordTaboo]}
    taboo: {frequent_words: 8000}
    data: {dialogues: 32000}
    play: {games: 9000}
