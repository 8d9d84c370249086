recipes: {rsa: rsa-tiny, taboo: taboo-tiny, split: split-tiny, board: board-tiny}
runtime: {pack_tokens: 4096, parallel_games: 256, cpu_bfloat16: false}  # its products are too small to gain
rsa: {objects: 3, features: 4, pair_count: 4}
tiny: {layers: 2, width: 64, steps: 1600}
data: {dialogues: 4000}
sft: {dialogues_per_step: 32}
play: {games: 1024}
train: {learning_rate: 1.0e-4, turns_per_step: 256}
online: {steps: 100, games: 64}
