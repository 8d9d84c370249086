# Two sides argue, and a moderator scores them. The moderator is the untrained MODEL unless it is given a `player`.
rules: This is a short debate on whether cities should close their centres to cars. Make one point a turn.
rounds: 3
reply_tokens: 96
seats:
  - {name: Pro, rules: Argue that they should.}
  - {name: Con, rules: Argue that they should not.}
moderator:
  speaks: never
  temperature: 0
  scoring: Judge how well each side reasoned and answered the other, whatever your own view.
