# RSA for `tiny`, with the teacher and partner of rsa-small. SFT trains all weights with Muon, from a base model that has
# barely begun. An adapter could not learn so much: for one, take rsa-small.
iterations: 7
runtime: {pack_tokens: 8192}
tiny: {layers: 3, vocabulary: 900, phrases: true, names: true, steps: 30}
data: {teacher: literal, dialogues: 8000}
sft: {lora_rank: 0, dialogues_per_step: 16, learning_rate: 1.0e-2, muon_rate: 0.01, epochs: 2}
play: {games: 1280, roles: [speaker], scripted_share: 1, scripts: [literal]}
train: {beta: 0, learning_rate: 1.0e-3, turns_per_step: 128, hold: 0.03}
reward: {decay: 1}  # the reward already falls with each round
foresight: {eta: 0.1, norms: logits}  # the replies are so alike that the cheapest estimate points as well
online: {games: 128}
eval: {games: 400, temperature: 0}
