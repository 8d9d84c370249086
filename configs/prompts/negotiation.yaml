# What the seats of Negotiation are told. `plain` is for an instruct model. `brief` saves tokens for a small model, which
# learns the format from SFT. A word in braces is filled in by the game.
plain:
  start: |-
    You and one other player are splitting a pile of items. The pile: {pile}.
    Your value for one: {values}. The other player has different values, which you do not know.

    You score the value of the items that you get. First come {talk_rounds} rounds of talk, which binds nobody. Then one player makes a formal offer, and the other accepts or rejects it. Whoever rejects makes the next offer. After {offers} rejections, or a reply that is not what was asked for, you both get nothing.
  talk: Write one short message to the other player, and nothing else.
  offer: |-
    Make your formal offer. The pile has {pile}, and the other player gets what you leave. Reply with this one sentence, with your numbers: I take <n> books, <n> hats, <n> balls.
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
