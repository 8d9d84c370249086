"""The RL loop, and its offline and online rollout sources."""
