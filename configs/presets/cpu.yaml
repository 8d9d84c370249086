# Sized for SmolLM2-135M-Instruct or `tiny` on two cores.
rsa: {objects: 4, features: 3, pair_count: 12, wordings: 1}
taboo: {max_turns: 3, wordings: 1}
data: {dialogues: 1200}
sft: {learning_rate: 1.0e-3, dialogues_per_step: 8}
play: {games: 384}
train: {learning_rate: 3.0e-5}

cases:
  - when: {task: [WordTaboo]}
    chat: {reply_tokens: 24}
    data: {dialogues: 600}
    play: {games: 192}
    eval: {games: 64}
  - when: {model: [tiny]}
    runtime: {pack_tokens: 4096, parallel_games: 256}
    tiny: {steps: 2000}
    data: {train: 12000, dialogues: 12000}
    sft: {dialogues_per_step: 32}
    play: {games: 2048}
    train: {learning_rate: 1.0e-4, turns_per_step: 256}
    eval: {games: 200}
