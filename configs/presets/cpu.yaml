# Sized for SmolLM2-135M-Instruct or `tiny` on two cores.
runtime: {cpu_bfloat16: true}
rsa: {objects: 2, features: 3, pair_count: 8, wordings: 1, shuffle_columns: false}
taboo: {max_turns: 3, wordings: 1}
data: {dialogues: 768}
sft: {learning_rate: 1.0e-3, dialogues_per_step: 6}
play: {games: 96}
train: {learning_rate: 3.0e-5, turns_per_step: 64}
online: {steps: 60, games: 32, validate_every: 20, partner: sft}

cases:
  - when: {online: [true]}
    train: {learning_rate: 2.0e-4, turns_per_step: 128}
  - when: {task: [WordTaboo]}
    chat: {reply_tokens: 24}
    data: {dialogues: 192}
    play: {games: 32, plays: 2}
    eval: {games: 64}
  - when: {model: [tiny]}
    runtime: {pack_tokens: 4096, parallel_games: 256, cpu_bfloat16: false}  # its products are too small to gain
    rsa: {objects: 3, features: 4, pair_count: 4}
    tiny: {layers: 2, width: 64, steps: 1600}
    data: {dialogues: 4000}
    sft: {dialogues_per_step: 32}
    play: {games: 1024}
    train: {learning_rate: 1.0e-4, turns_per_step: 256}
    online: {steps: 100, games: 64, validate_every: 20}
    eval: {games: 200, partner_games: null}
  # SFT imitates literal players, which leaves RL something to learn. The rational script is met only in evaluation.
  - when: {only: [RSA]}
    data: {teacher: literal, dialogues: 384}
    play: {games: 768}
    reward: {decay: 1}  # the reward already falls with each round
    train: {learning_rate: 2.0e-4, turns_per_step: 48}
    eval: {games: 128, temperature: 0}
  # The speaker learns beside a script, which cannot drift into a private code with it. The listener is held as it was.
  - when: {only: [RSA]}
    unless: [play.roles, play.levels, play.frozen_share, play.scripted_share, play.scripts, league, reward.files]
    play: {roles: [speaker], scripted_share: 1, scripts: [literal]}
    train: {hold: 0.03}
  - when: {only: [RSA], algo: [fopo, gr-fopo]}
    foresight: {eta: 0.1}
  # SFT trains all weights, with Muon, from a base model that has barely begun. An adapter could not learn so much.
  - when: {only: [RSA], model: [tiny]}
    unless: [sft.lora_rank]
    tiny: {layers: 3, vocabulary: 900, phrases: true, names: true, steps: 30}
    data: {dialogues: 8000}
    sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 2}
    play: {games: 1280}
    train: {beta: 0, learning_rate: 1.0e-3, turns_per_step: 128}
    online: {games: 128}
    eval: {games: 400}
    runtime: {pack_tokens: 8192}
  - when: {only: [RSA], model: [tiny]}
    unless: [reward.files]
    iterations: 7
  # FoPO's norms are estimated up to a factor, which drops out when F is rescaled.
  - when: {algo: [fopo, gr-fopo]}
    unless: [foresight.form]
    foresight: {norms: own-tokens}
  - when: {only: [RSA], algo: [fopo, gr-fopo]}  # whose replies are so alike that a cheaper estimate points as well
    unless: [foresight.form]
    foresight: {norms: logits}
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
