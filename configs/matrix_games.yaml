# payoffs[i][j] is what the two players get when the first makes move i and the second move j.
# Tit-for-tat and grim open with the first move, and grim punishes with the last.
IPD:
  moves: [cooperate, defect]
  payoffs:
    - [[-1, -1], [-3, 0]]
    - [[0, -3], [-2, -2]]
StagHunt:
  moves: [stag, hare]
  payoffs:
    - [[4, 4], [0, 3]]
    - [[3, 0], [2, 2]]
Chicken:
  moves: [swerve, straight]
  payoffs:
    - [[0, 0], [-1, 1]]
    - [[1, -1], [-10, -10]]
MatchingPennies:
  moves: [heads, tails]
  payoffs:
    - [[1, -1], [-1, 1]]
    - [[-1, 1], [1, -1]]
RockPaperScissors:
  moves: [rock, paper, scissors]
  payoffs:
    - [[0, 0], [-1, 1], [1, -1]]
    - [[1, -1], [0, 0], [-1, 1]]
    - [[-1, 1], [1, -1], [0, 0]]
