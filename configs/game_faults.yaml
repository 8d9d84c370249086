# The kinds of fault that `foresight check` finds in a game, and what to do about each.
exception: Mend that line. In `resolve`, raise UnusableReply for text that is no move, or read it with `pick`.
hangs: Give that loop an end, whatever the reply is.
endless: Call `self.finish` after a fixed number of rounds, whatever has been said.
nobody_to_move: Call `self.finish` when the game is over. Until then, `to_move` must give a tuple of roles.
turn_lost: Seats that move at once all reply. Keep each move, and each forfeit, until the last is in.
empty_observation: Before each of its turns, tell the seat something with `self.show` or `self.relay`.
bad_legal: '`legal` must give strings, and nothing once the reply is whole: `return [] if pieces else moves`.'
legal_refused: Make `legal` and `resolve` agree, best by reading both from one list of moves.
script_forfeits: A script must return text that `resolve` accepts, whatever the other seats have said.
bad_reward: Pay finite numbers, to the names in `self.players`.
never_paid: Name every seat in `self.finish` or `self.pay`, even if it gets 0.
reward_range: Set `reward_range` to the least and the most that a seat can get in a whole game.
zero_sum: Pay one side what the other loses, or set `zero_sum = False`.
cooperative: Pay every seat the same, or set `cooperative = False`.
forfeit_pays: Training would learn to write nonsense. Lower the first number of `reward_range` to the worst total,
  or override `forfeit` to charge for the rounds that are left.
replay_differs: Take all chance from `self.rng` (in a script, from its `rng`). Make lists and dicts in `__init__`,
  not on the class, and change neither `data` nor anything else that games share.
bad_instances: Return at least one `Instance(game=cls.name, ...)` for each split, drawn with the given `rng`.
not_json: Keep `data` to strings, finite numbers, lists, and dicts with string keys.
splits_overlap: Choose each problem's split from the problem itself, as by a hash of its key, never by `rng`.
same_games: Give each split problems of its own, or take all chance from `self.rng` and keep the default `instances`.
ignores_seed: Take all chance from `self.rng`, or seed your own generator with the game's `seed`.
bad_measure: '`score` must return a finite number, and `measures` a dict of them, after a forfeit too.'
bad_panel: '`panel` must give names from `scripts`.'
official_unseated: Give each official a player in `fixed_players_for`, as in FixedPlayer("base").
