# Sized from shapes, for an 80 GB card. It has twice the vocabulary and three times the cache of Llama 3.
runtime: {pack_tokens: 2048, parallel_games: 22}
