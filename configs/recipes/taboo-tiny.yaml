# WordTaboo for `tiny`, in plain self-play.
chat: {reply_tokens: 24}
reward: {shaping: ["foresight.games.taboo.game:skill_reward"]}  # pays neither decoys nor stalling
