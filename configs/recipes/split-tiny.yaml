# TrustAndSplit's short form, for `tiny`. SFT and RL train all weights with Muon.
split: {rounds: 5, short: true, wordings: 1}
chat: {legal_only: true}
runtime: {pack_tokens: 16384}
data: {teacher: erratic, dialogues: 2000}
tiny: {layers: 2, width: 32, vocabulary: 400, phrases: true, steps: 30, dialogues_per_step: 8}
sft: {lora_rank: 0, dialogues_per_step: 8, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 2}
play: {plays: 16}
online: {steps: 120, games: 64, validate_every: 0, keep: last}
train: {beta: 0, learning_rate: 1.0e-3, muon_rate: 0.004, learning_rate_decay: 0.8, turns_per_step: 2048,
        entropy: 0.5, final_entropy: 0}  # sized to a deal, which pays up to 100 points
foresight: {norms: logits}
