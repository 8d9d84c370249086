# WordTaboo with the published rewards, and the data sizes reported for the FoPO paper. Both seats train, in self-play.
taboo: {frequent_words: 8000}
data: {dialogues: 32000}
play: {games: 9000}
