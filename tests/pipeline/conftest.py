import pytest

_QUICK = {
    "tiny.steps": 6, "data.train": 20, "data.validation": 2, "data.test": 4, "data.dialogues": 12,
    "sft.dialogues_per_step": 4, "play.games": 8, "chat.reply_tokens": 8, "train.turns_per_step": 8, "eval.games": 4,
    "eval.cross_games": 2, "eval.exploit_steps": 2, "online.steps": 3, "online.games": 4, "online.validation_games": 2,
    "matrix.rounds": 3, "critic.width": 8,
    "taboo.tie_penalty": 0.5,  # so that even games of gibberish have advantages
}  # fmt: skip


@pytest.fixture
def quick(tmp_path):
    """Flags for the least work that still takes every stage through several steps."""
    return ["--preset=smoke", f"--out={tmp_path / 'runs'}", *(f"--set={key}={value}" for key, value in _QUICK.items())]
