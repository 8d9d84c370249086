# GAMABench under the `paper` preset.
runtime: {parallel_games: 5}  # one table at a time without vLLM: each of its ten seats reads twenty rounds
