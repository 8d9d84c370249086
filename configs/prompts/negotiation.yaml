# What the seats of Negotiation are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:  # the rules come before the pile, so that all games share those tokens
  start: |-
    You are one of two players who split a pile of books, hats and balls. You score the value of the items that you get. The other player values them differently, and neither knows the other's values.

    First come {talk_rounds} rounds of talk, which binds nobody. Then one player makes a formal offer, and the other accepts or rejects it. Whoever rejects makes the next offer. After {offers} rejections, or a reply that is not what was asked for, you both get nothing. All that you write goes to the other player, so give no notes or explanation.

    The pile: {pile}.
    Your value for one: {values}.
  talk: Tell the other player what you would like, in one sentence.
  offer: |-
    Now make your formal offer. The pile has {pile}, and the other player gets what you leave. Your whole reply is this sentence, with your numbers: I take <n> books, <n> hats, <n> balls.
  answer: 'You are offered {share}. Reply with one word: accept or reject.'
brief:
  rules:
  - Split a pile with another player, whose values differ from yours and are secret. Talk first, then make or answer a
    formal offer. You earn the value of what you get. Without a deal, both earn nothing.
  - Two players share some items. Each knows only what they are worth to itself. After some talk come formal offers. An
    accepted offer pays each for its own items; otherwise nobody is paid.
  - 'Bargain for the items that you value. The other side has private values of its own. Words bind nobody: only an offer
    that is accepted counts, and no deal means no points.'
  start: '{rules}

    The pile: {pile}. Your value for one: {values}.'
  talk: Talk.
  offer: 'Your offer? Name only your own share: "I take <n> books, <n> hats, <n> balls."'
  answer: You are offered {share}. Do you accept or reject?
