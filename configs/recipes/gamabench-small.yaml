# GAMABench's games for SmolLM2-135M or `tiny`. A table has ten seats and twenty rounds, so few are played.
runtime: {parallel_games: 32}
chat: {legal_only: true}
tiny: {steps: 200, dialogues_per_step: 1}
data: {dialogues: 16}
sft: {dialogues_per_step: 1}
play: {games: 8}
online: {games: 8, validation_games: 1}
eval: {games: 5, cross_games: 2}
