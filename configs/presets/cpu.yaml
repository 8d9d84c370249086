# Sized for SmolLM2-135M-Instruct on two cores. cpu/tiny.yaml goes on top for `tiny`.
recipes: {rsa: rsa-small, taboo: taboo-small, split: split-small, board: legal-moves, gamabench: gamabench-small}
runtime: {cpu_bfloat16: true}
rsa: {objects: 2, features: 3, pair_count: 8, wordings: 1, shuffle_columns: false}
taboo: {max_turns: 3, wordings: 1}
matrix: {wordings: 3}  # brief rules, here and above: a small model learns the format from SFT
negotiation: {wordings: 3}
split: {wordings: 1}
chameleon: {wordings: 3}
data: {dialogues: 768}
sft: {learning_rate: 1.0e-3, dialogues_per_step: 6}
play: {games: 96}
train: {learning_rate: 2.0e-4, turns_per_step: 128}
foresight: {norms: own-tokens}  # an estimate up to a factor, which drops out when F is rescaled
online: {steps: 60, games: 32}
