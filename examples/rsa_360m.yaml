# The `gpu` preset's RSA recipe, with fewer games and smaller boards, for SmolLM2-360M-Instruct on a CPU:
#   bash scripts/fopo.sh HuggingFaceTB/SmolLM2-360M-Instruct RSA --preset gpu --config examples/rsa_360m.yaml
# It is not yet shown to gain: see "The `gpu` recipe at a small size" in docs/results.md.
runtime: {cpu_bfloat16: true, gradient_checkpointing: false, pack_tokens: 2048}
rsa: {objects: 4, features: 3, pair_count: 8, rational_rounds: [2]}
data: {train: 2000, validation: 200, test: 200, dialogues: 384}
sft: {dialogues_per_step: 4}
play: {games: 512}
train: {turns_per_step: 48}
eval: {games: 192, cross_games: 0}
