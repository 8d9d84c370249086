# WordTaboo for `tiny`, in plain self-play.
chat: {reply_tokens: 24}
