# The published update, with SPAG's hyper-parameters and the data sizes reported for the FoPO paper.
# That paper's own hyper-parameters are unknown to us; eta is a guess. See docs/paper.md.
recipes: {rsa: rsa-paper, taboo: taboo-paper, gamabench: gamabench-paper}
runtime: {gradient_checkpointing: auto, pack_tokens: 3072, parallel_games: 32, save_seconds: 300}
rsa: {objects: 8, features: 5, rational_rounds: [2, 3]}  # games of several rounds, like the paper's
chat: {reply_tokens: 256}
endpoint: {reply_tokens: 4096}  # which its hidden reasoning counts against
data: {train: 18000, validation: 1000, test: 1000, dialogues: 15000}
sft: {kl: 0.1, dialogues_per_step: 32}
play: {games: 3000, plays: 1, temperature: 1.2}
# PPO and FoPO have no baseline. GRPO, GR-FoPO and ArCHer bring their own, and the first two their groups of four.
train: {baseline: none, turn_weight: one, beta: 0.2, sft_mix: 0.5, turns_per_step: 128}
foresight: {form: published, eta: 0.1}
eval: {games: 1000}
