# The published update, with SPAG's hyper-parameters and the data sizes reported for the FoPO paper.
# That paper's own hyper-parameters are unknown to us; eta is a guess. See docs/methods.md.
runtime: {gradient_checkpointing: true, pack_tokens: 4096, parallel_games: 32, save_seconds: 300}
rsa: {objects: 8, features: 5, rational_rounds: [2, 3, 4]}  # games of several rounds, like the paper's
chat: {reply_tokens: 256}
endpoint: {reply_tokens: 4096}  # which its hidden reasoning counts against
data: {train: 18000, validation: 1000, test: 1000, dialogues: 15000}
sft: {kl: 0.1, dialogues_per_step: 32}
play: {games: 3000, plays: 1, temperature: 1.2}
train: {turn_weight: one, beta: 0.2, sft_mix: 0.5, turns_per_step: 128}
foresight: {form: published, eta: 0.1}
online: {partner: sft}
eval: {games: 1000}

cases:
  # Sized from shapes, for an 80 GB card. Gemma 2 has twice the vocabulary and three times the cache of Llama 3.
  - when: {model: [gemma-2-9b-it]}
    runtime: {pack_tokens: 2048, parallel_games: 14}
  - when: {model: [Qwen3-14B]}  # of which evaluation without vLLM holds two
    runtime: {parallel_games: 8}
  - when: {model: [DeepSeek-R1-Distill-Qwen-7B]}
    runtime: {parallel_games: 64}
  # A table of GAMABench counts as five games, and each of its ten seats reads twenty rounds.
  - when: {task: [gamabench]}
    runtime: {parallel_games: 15}
  - when: {task: [gamabench], model: [Qwen3-14B]}
    runtime: {parallel_games: 10}
  - when: {task: [gamabench], model: [gemma-2-9b-it]}
    runtime: {parallel_games: 5}
  - when: {algo: [ppo, fopo]}
    train: {baseline: none}
  - when: {algo: [grpo, gr-fopo]}
    play: {plays: 4}
  - when: {task: [WordTaboo]}
    taboo: {frequent_words: 8000}
    data: {dialogues: 32000}
    play: {games: 9000}
