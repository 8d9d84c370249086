# Release 0.1's preset, for the runs that began with it. Do not edit.
rsa: {objects: 4, features: 3, pair_count: 6, wordings: 1}
taboo: {max_turns: 3, wordings: 1}
data: {dialogues: 768}
sft: {learning_rate: 1.0e-3, dialogues_per_step: 6}
play: {games: 96}
train: {learning_rate: 3.0e-5, turns_per_step: 64}
online: {steps: 60, games: 32, validate_every: 20}

cases:
  - when: {online: [true]}
    train: {learning_rate: 2.0e-4, turns_per_step: 128}
  - when: {task: [RSA]}
    eval: {temperature: 0, partner_games: 32}
  - when: {task: [WordTaboo]}
    chat: {reply_tokens: 24}
    data: {dialogues: 192}
    play: {games: 32, plays: 2}
    eval: {games: 64}
  - when: {model: [tiny]}
    runtime: {pack_tokens: 4096, parallel_games: 256}
    rsa: {pair_count: 4}
    tiny: {layers: 2, width: 64, steps: 1600}
    data: {dialogues: 4000}
    sft: {dialogues_per_step: 32}
    play: {games: 1024}
    train: {learning_rate: 1.0e-4, turns_per_step: 256}
    online: {steps: 100, games: 64, validate_every: 20}
    eval: {games: 200, partner_games: null}
  - when: {task: [board]}
    chat: {legal_only: true}
  - when: {task: [board], model: [tiny]}
    tiny: {steps: 100}
    data: {dialogues: 512}
    train: {learning_rate: 1.0e-3}
  - when: {task: [gamabench]}
    runtime: {parallel_games: 32}
    chat: {legal_only: true}
    data: {dialogues: 16}
    sft: {dialogues_per_step: 1}
    play: {games: 8}
    online: {games: 8, validation_games: 1}
    eval: {games: 5, cross_games: 2}
    tiny: {steps: 200, dialogues_per_step: 1}
