# The `gpu` preset's WordTaboo recipe, with fewer and shorter games, for SmolLM2-360M-Instruct on a CPU:
#   bash scripts/fopo.sh HuggingFaceTB/SmolLM2-360M-Instruct WordTaboo --preset gpu --config examples/taboo_360m.yaml
#   bash scripts/eval.sh HuggingFaceTB/SmolLM2-360M-Instruct WordTaboo
# "The `gpu` recipes at a small size" in docs/results.md says what it has shown.
runtime: {cpu_bfloat16: true, pack_tokens: 1024}
taboo: {max_turns: 3}
data: {dialogues: 320}
sft: {dialogues_per_step: 4}
play: {games: 40, plays: 1}  # with four plays of each word, a step this small would see one word
train: {turns_per_step: 16}
eval: {games: 96, cross_games: 0}
