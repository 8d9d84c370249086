from foresight.train.baseline import Baseline
from foresight.train.moves import make_moves


def all_moves(rows, settings):
    """The trained moves, with their advantages."""
    moves = make_moves(rows, settings)
    Baseline(settings).assign(moves)
    return [move for move in moves if move.weight]
