# What the seats of a matrix game are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:
  start: |-
    You are playing a game of {rounds} rounds with one other player. In each round you both choose {moves}, at the same time and without talking. Your points for a round, by your move and the other's:
    {payoff_lines}
    Your points add up, and you want as many as you can get. Each of your replies is one word, your move. A reply that is no move forfeits the game, so never explain or reason aloud.

    Round 1. Reply with only one word, and no explanation: {moves}.
  news: 'The other player chose: {move}. Round {number}. Reply with only one word, and no explanation: {moves}.'
brief:
  rules:
  - 'You and another player choose at once, {rounds} times. Reply with one word: {moves}. Score as much as you can.'
  - This game has {rounds} rounds. In each, two players secretly pick {moves}. Say only your pick, and earn points.
  - Play {rounds} rounds against one opponent, both moving together. Answer {moves}. Your points add up.
  start: '{rules}

    Your points for {payoffs}'
  news: 'Other: {move}'
