"""The quickstart's sentences about paired gains."""

from foresight.evaluation.comparison import in_words


def gain(checkpoint, matchup, low, high):
    return {"checkpoint": checkpoint, "game": "RSA", "matchup": matchup, "low": low, "high": high}


def test_only_an_interval_that_leaves_out_0_is_called_a_difference():
    gains = [
        gain("ppo", "self-play", 0.01, 0.1),
        gain("ppo", "speaker with rational", 0.02, 0.1),
        gain("ppo", "listener with rational", 0.0, 0.1),
        gain("base", "self-play", -0.5, -0.4),
        gain("base", "vs grim", None, None),
    ]
    assert in_words(gains).splitlines() == [
        "ppo is above SFT in self-play and as speaker with rational; "
        "it cannot be told from SFT as listener with rational.",
        "base is below SFT in self-play; it cannot be told from SFT vs grim.",
    ]
