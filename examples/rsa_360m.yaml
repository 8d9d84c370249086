# The `gpu` preset's RSA recipe, with fewer games and smaller boards, for SmolLM2-360M-Instruct on a CPU:
#   bash scripts/fopo.sh HuggingFaceTB/SmolLM2-360M-Instruct RSA --preset gpu --config examples/rsa_360m.yaml
#   bash scripts/eval.sh HuggingFaceTB/SmolLM2-360M-Instruct RSA
# "The `gpu` recipes at a small size" in docs/results.md says what it has shown.
runtime: {cpu_bfloat16: true, pack_tokens: 1024}
rsa: {objects: 4, features: 3, pair_count: 8, rational_rounds: [2]}
data: {train: 2000, validation: 200, test: 300, dialogues: 256}
sft: {dialogues_per_step: 4}
play: {games: 80}
train: {turns_per_step: 24}
eval: {games: 200, cross_games: 0}
