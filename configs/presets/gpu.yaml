# For 7B to 14B models on 80 GB cards, with about the FoPO paper's data sizes. gpu/ has some models' own sizes.
recipes: {rsa: rsa, taboo: taboo, split: split, gamabench: gamabench}
runtime: {gradient_checkpointing: auto, pack_tokens: 3072, parallel_games: 64, save_seconds: 300}
rsa: {rational_rounds: [2, 3]}  # most boards end in one round, which leaves nothing to look ahead to
chat: {reply_tokens: 128}
endpoint: {reply_tokens: 4096}  # which its hidden reasoning counts against
data: {train: 18000, validation: 500, test: 1000, dialogues: 15000}
sft: {learning_rate: 5.0e-4, dialogues_per_step: 32}
play: {games: 3000}
train:
  learning_rate: 4.0e-5  # at five times this, Adam's first step alone takes an eighth of the tokens past the clip
  clip_per_token: true  # a clip on a turn's mean ratio hardly binds on long replies
foresight: {norms: own-tokens}  # an estimate up to a factor, which drops out when F is rescaled
eval: {games: 1000}
