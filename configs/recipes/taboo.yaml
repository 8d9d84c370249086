# WordTaboo for a large model, with the data sizes reported for the FoPO paper. Both seats train, in plain self-play.
taboo: {frequent_words: 8000}
data: {dialogues: 32000}
play: {games: 9000}
