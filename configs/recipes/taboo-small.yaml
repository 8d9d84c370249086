# WordTaboo for SmolLM2-135M, in plain self-play. examples/taboo_guess.yaml trains a defender who guesses.
chat: {reply_tokens: 24}
data: {dialogues: 192}
play: {games: 32}
eval: {games: 64}
reward: {shaping: ["foresight.games.taboo.game:skill_reward"]}  # pays neither decoys nor stalling
