# Sized from shapes, for an 80 GB card. Evaluation without vLLM holds two copies.
runtime: {parallel_games: 8}
