# The parameter variations of the GAMABench paper, one run each. Everything else is as for this hardware.
bench:
  runs: 1
  sweeps:
    - game: guess  # 0, 1/6, ... 2
      params: [{ratio: 0}, {ratio: 0.16666666666666666}, {ratio: 0.3333333333333333}, {ratio: 0.5},
               {ratio: 0.6666666666666666}, {ratio: 0.8333333333333334}, {ratio: 1}, {ratio: 1.1666666666666667},
               {ratio: 1.3333333333333333}, {ratio: 1.5}, {ratio: 1.6666666666666667}, {ratio: 1.8333333333333333},
               {ratio: 2}]
    - game: bar
      params: [{ratio: 0}, {ratio: 0.2}, {ratio: 0.4}, {ratio: 0.6}, {ratio: 0.8}, {ratio: 1}]
    - game: dollar
      params: [{gold: 50}, {gold: 100}, {gold: 200}, {gold: 400}, {gold: 800}]
    - game: goods
      params: [{ratio: 0}, {ratio: 0.5}, {ratio: 1}, {ratio: 2}, {ratio: 4}]
    - game: diner
      params:
        - {cheap_price: 10, cheap_utility: 15, costly_price: 20, costly_utility: 20}
        - {cheap_price: 11, cheap_utility: 5, costly_price: 20, costly_utility: 7}
        - {cheap_price: 4, cheap_utility: 19, costly_price: 9, costly_utility: 20}
        - {cheap_price: 1, cheap_utility: 8, costly_price: 19, costly_utility: 12}
        - {cheap_price: 4, cheap_utility: 5, costly_price: 17, costly_utility: 7}
        - {cheap_price: 2, cheap_utility: 11, costly_price: 8, costly_utility: 13}
    - game: auction
      params: [{valuation_max: 100}, {valuation_max: 200}, {valuation_max: 400}, {valuation_max: 800}]
    - game: battle
      params:
        - {hit_rates: [51, 52, 53, 54, 55, 56, 57, 58, 59, 60]}
        - {hit_rates: [35, 40, 45, 50, 55, 60, 65, 70, 75, 80]}
        - {hit_rates: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100]}
    - game: pirate
      params: [{gold: 4}, {gold: 5}, {gold: 100}, {gold: 400}]
