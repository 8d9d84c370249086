# GAMABench's games for a large model.
runtime: {parallel_games: 5}  # one table at a time without vLLM: each of its ten seats reads twenty rounds
chat: {reply_tokens: null}
data: {dialogues: 256}
play: {games: 128}
eval: {games: 10}
