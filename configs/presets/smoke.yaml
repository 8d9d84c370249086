# Every stage in seconds on `tiny`. It shows that the pipeline runs, not that anything is learnt.
recipes: {board: legal-moves, chameleon: legal-moves, negotiation: legal-moves, split: legal-moves,
          gamabench: gamabench-smoke}
rsa: {objects: 4, features: 3, pair_count: 3, wordings: 1}
taboo: {max_turns: 2, wordings: 1}
matrix: {wordings: 3}  # brief rules, here and above: a small model learns the format from SFT
negotiation: {wordings: 3}
split: {wordings: 1, rounds: 2, short: true}
chameleon: {wordings: 3}
chat: {reply_tokens: 24}
tiny: {layers: 2, width: 64, vocabulary: 1024, steps: 150, dialogues_per_step: 8, learning_rate: 1.0e-2}
data: {train: 200, validation: 16, test: 16, dialogues: 128, teacher: scripted}
sft: {lora_rank: 8, learning_rate: 1.0e-3}
play: {games: 96, scripted_share: 0.5}
train: {learning_rate: 3.0e-4, turns_per_step: 48}
eval: {games: 16}
online: {steps: 4, games: 16, validation_games: 8}
evolve: {generations: 2, children: 3, trials: 1, fresh_trials: 2, steps: 300}
