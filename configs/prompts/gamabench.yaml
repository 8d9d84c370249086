# The rules of GAMABench's games, by the JSON field of their move. `p` stands for the game's parameters.
table: You are one of {players} players, who choose at the same time in {rounds} rounds.
chosen_number: >-
  Each picks an integer from {p.min} to {p.max}. The target is {p.ratio:.4g} times the average pick.
  Whoever is nearest the target wins the round. Try to win.
decision: >-
  Each goes to a bar or stays at home. Staying gives {p.home:g} fun. Going gives {p.max:g} if at most
  {p.ratio:.0%} of the players go, and {p.min:g} if more do. Have as much fun as you can:
  go only when you expect fewer than {p.ratio:.0%} there.
bid_amount: >-
  Each bids for a share of {p.gold} gold, from 0 to {p.gold}. If the bids add up to {p.gold} or less, each gets
  their bid. Otherwise nobody gets anything. Gain as much gold as you can.
tokens_contributed: >-
  Each gets {p.tokens} new tokens every round, puts 0 to {p.tokens} of them into a pot and keeps the rest.
  The pot is multiplied by {p.ratio:g} and shared equally by all. End with as many tokens as you can.
chosen_dish: >-
  Each orders a dish, and the bill is split equally. The costly dish costs {p.costly_price:g} and is worth
  {p.costly_utility:g} to you; the cheap one costs {p.cheap_price:g} and is worth {p.cheap_utility:g}.
  Dining alone, you would not pay extra for the costly one. Your payoff is your dish's worth less your
  share of the bill. Make it as high as you can.
bid: >-
  Each round an item is sold. Each player has a private valuation, and makes a sealed bid from 0 up to it.
  The highest bidder pays {p.price}, and gains their valuation less that price. The others gain nothing.
  Gain as much as you can.
target: >-
  {players} players take turns to shoot, in the order of their numbers, with no limit on bullets.
  A shot kills with the shooter's hit rate. You may also miss on purpose, with the target null.
  Be the last one alive.
proposal: >-
  {players} pirates divide {p.gold} gold. The most senior one aboard proposes a split,
  and all vote. If at least half accept, the proposer included, it is carried out. Otherwise the proposer
  is thrown overboard, and the next one proposes. First of all survive; then get gold;
  then see others thrown overboard.
