# Release 0.1's preset, for the runs that began with it. Do not edit.
runtime: {gradient_checkpointing: true, pack_tokens: 4096, parallel_games: 64, save_seconds: 300}
chat: {reply_tokens: 128}
data: {train: 18000, validation: 500, test: 1000, dialogues: 15000}
sft: {dialogues_per_step: 32}
play: {games: 3000}
eval: {games: 1000}

cases:
  - when: {model: [gemma-2-9b-it]}
    runtime: {pack_tokens: 2048, parallel_games: 32}
  - when: {model: [Qwen3-14B]}
    runtime: {parallel_games: 48, vllm_memory: 0.55}
  - when: {model: [DeepSeek-R1-Distill-Qwen-7B]}
    runtime: {parallel_games: 128}
  - when: {task: [WordTaboo]}
    taboo: {frequent_words: 8000}
    data: {dialogues: 32000}
    play: {games: 9000}
  - when: {task: [gamabench]}
    chat: {reply_tokens: null}
    data: {dialogues: 256}
    play: {games: 128}
    eval: {games: 10}
