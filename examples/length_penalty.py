"""A reward change in one function. It applies to training alone, and never to evaluation.

bash scripts/ppo.sh tiny RSA --name brief --set reward.shaping=[examples/length_penalty.py:length_penalty]
"""

from foresight.api import Episode

COST_OF_A_WORD = 0.01


def length_penalty(episode: Episode, role: str, reward: float) -> float:
    """Returns the seat's reward, less a little for each word that it said."""
    words = sum(len(turn.text.split()) for turn in episode.turns_of(role))
    return reward - COST_OF_A_WORD * words
