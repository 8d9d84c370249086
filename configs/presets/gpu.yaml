# For 7B to 14B models on one 80 GB card.
runtime: {gradient_checkpointing: true, pack_tokens: 4096, parallel_games: 64, save_seconds: 300}
chat: {reply_tokens: 128}
data: {train: 15000, validation: 500, test: 1000, dialogues: 8000}
sft: {dialogues_per_step: 32}
play: {games: 4096}
eval: {games: 500}

cases:
  - when: {task: [gamabench]}
    chat: {reply_tokens: null}
    data: {dialogues: 256}
    play: {games: 128}
    eval: {games: 10}
