# The settings of the run in stored/, which release 0.1 made of examples/nim.py:Nim, with `train --algo ppo` and `eval`.
chat: {legal_only: true}
nim: {most_stones: 6}
tiny: {layers: 1, width: 32, vocabulary: 300, steps: 4, dialogues_per_step: 4}
data: {train: 4, validation: 2, test: 2, dialogues: 4}
sft: {lora_rank: 2, dialogues_per_step: 4}
play: {games: 4, plays: 2}
train: {turns_per_step: 8, learning_rate: 0.001}
eval: {games: 1, cross_games: 0}
