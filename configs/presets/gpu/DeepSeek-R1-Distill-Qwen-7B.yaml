# Sized from shapes, for an 80 GB card.
runtime: {parallel_games: 128}
