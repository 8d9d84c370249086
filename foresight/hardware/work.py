"""The kinds of work for which memory is estimated.

Evaluation seats two checkpoints, and online training samples while it holds Adam's state.
"""

PLAY, EVALUATION, TRAINING, ONLINE = "play", "evaluation", "training", "online"
