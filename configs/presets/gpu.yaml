# For 7B to 14B models on 80 GB cards, with the data sizes reported for the FoPO paper.
runtime: {gradient_checkpointing: true, pack_tokens: 4096, parallel_games: 64, save_seconds: 300}
rsa: {rational_rounds: [2, 3, 4]}  # most boards end in one round, which leaves nothing to look ahead to
chat: {reply_tokens: 128}
endpoint: {reply_tokens: 4096}  # which its hidden reasoning counts against
data: {train: 18000, validation: 500, test: 1000, dialogues: 15000}
sft: {dialogues_per_step: 32}
play: {games: 3000}
online: {partner: sft}
eval: {games: 1000}

cases:
  # Sized from shapes, for an 80 GB card. Gemma 2 has twice the vocabulary and three times the cache of Llama 3.
  - when: {model: [gemma-2-9b-it]}
    runtime: {pack_tokens: 2048, parallel_games: 28}
  - when: {model: [Qwen3-14B]}  # of which evaluation without vLLM holds two
    runtime: {parallel_games: 16}
  - when: {model: [DeepSeek-R1-Distill-Qwen-7B]}
    runtime: {parallel_games: 128}
  # A table of GAMABench counts as five games, and each of its ten seats reads twenty rounds.
  - when: {task: [gamabench]}
    runtime: {parallel_games: 15}
  - when: {task: [gamabench], model: [Qwen3-14B]}
    runtime: {parallel_games: 10}
  - when: {task: [gamabench], model: [gemma-2-9b-it]}
    runtime: {parallel_games: 5}
  # What held beside a stranger on small models: the speaker learns beside the frozen SFT listener.
  - when: {only: [RSA]}
    unless: [play.roles, play.levels, play.frozen_share, play.scripted_share, play.scripts, league, reward.files]
    play: {roles: [speaker]}
    train: {hold: 0.03}
  - when: {only: [RSA]}
    reward: {decay: 1}  # the reward already falls with each round
  - when: {only: [RSA], algo: [fopo, gr-fopo]}
    foresight: {eta: 0.1}
  # FoPO's norms are estimated up to a factor, which drops out when F is rescaled.
  - when: {algo: [fopo, gr-fopo]}
    unless: [foresight.form]
    foresight: {norms: own-tokens}
  - when: {task: [WordTaboo]}
    taboo: {frequent_words: 8000}
    data: {dialogues: 32000}
    play: {games: 9000}
  - when: {task: [gamabench]}
    chat: {reply_tokens: null}
    data: {dialogues: 256}
    play: {games: 128}
    eval: {games: 10}
