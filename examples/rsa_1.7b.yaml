# The `gpu` preset's RSA recipe at the counts that SmolLM2-1.7B-Instruct manages on a CPU. They show that it runs, and
# are too few to measure a gain well:
#   bash scripts/fopo.sh HuggingFaceTB/SmolLM2-1.7B-Instruct RSA --preset gpu --config examples/rsa_1.7b.yaml
#   bash scripts/eval.sh HuggingFaceTB/SmolLM2-1.7B-Instruct RSA
iterations: 2
runtime: {cpu_bfloat16: true, pack_tokens: 768, parallel_games: 12}
rsa: {objects: 4, features: 3, pair_count: 8, rational_rounds: [2]}
data: {train: 2000, validation: 200, test: 200, dialogues: 64}
sft: {dialogues_per_step: 4}
play: {games: 24}
train: {turns_per_step: 24}
eval: {games: 24, cross_games: 0}
