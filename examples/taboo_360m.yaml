# The `gpu` preset's WordTaboo recipe, with fewer and shorter games, for SmolLM2-360M-Instruct on a CPU:
#   bash scripts/fopo.sh HuggingFaceTB/SmolLM2-360M-Instruct WordTaboo --preset gpu --config examples/taboo_360m.yaml
# Its defender does not learn to guess: see "The `gpu` recipes at a small size" in docs/results.md.
runtime: {cpu_bfloat16: true, pack_tokens: 1024}
taboo: {max_turns: 3}
data: {dialogues: 320}
sft: {dialogues_per_step: 4, listening: 1}  # the recipe itself has no listening loss
play: {games: 128}
train: {turns_per_step: 48}
foresight: {norms: logits}  # cheaper than the recipe's estimate
eval: {games: 128, cross_games: 0}
