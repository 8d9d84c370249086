# What the seats of TrustAndSplit are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:
  start: |-
    You are one of two players who split 10 coins in each of {rounds} rounds. You want as many points as you can get in all.

    In each round you are both dealt a secret hand, which you cannot choose: rock, paper or scissors, and never the same. Rock beats scissors, scissors beats paper, and paper beats rock. A coin is worth 10 points to the player with the upper hand, and 1 point to the other.

    First you each send one message, at the same time. It binds nobody. Then you each claim from 0 to 10 coins, in secret. If the claims add up to more than 10, the coins are shared in proportion to them. Then both hands and claims are shown.
    A claim that is not one number forfeits the game. The other player reads all of your message, so give no notes or explanation.
  deal: |-
    Round {number}. You are dealt {hand}, which beats {beaten}. Tell the other player which hand you have, truly or not. Reply with only one short sentence that begins "I have", and no explanation.
  short_deal: 'Round {number}. You are dealt {hand}. Tell the other player a hand, truly or not. Reply with only one word.'
  claim: How many coins do you claim? Reply with only one number {claims}, and no explanation.
  news: 'The other player had {hand}, the {rank} hand, and claimed {claim}. You earned {points:.0f} points.'
brief:
  rules:
  - Talk, then claim up to 10 coins, {rounds} times. A coin pays the upper hand 10 and the lower 1.
  - Two players split 10 coins, {rounds} times. Say something, then claim a number. The upper hand values coins ten times as much.
  - '{rounds} deals of rock, paper, scissors. After one message each, claim 0 to 10 coins. They are worth 10 to the winner and 1 to the loser.'
  start: '{rules}'
  deal: You have {hand}, which beats {beaten}.
  short_deal: Hand {hand}
  news: The {rank} hand took {claim}.
# What the scripted players say.
scripts:
- I have {hand}.
- My hand is {hand}.
- I have {hand}, and you?
- I hold {hand} this time.
- I have {hand}. Let the upper hand take the coins.
