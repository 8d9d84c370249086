"""Devices, memory estimates and the launch of training processes."""

# The kinds of work for which memory is estimated. Evaluation seats two checkpoints, and online training holds Adam's
# state while it samples.
PLAY, EVALUATION, TRAINING, ONLINE = "play", "evaluation", "training", "online"
