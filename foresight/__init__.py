"""Teach language models strategic dialogue by self-play. The public names are in `foresight.api`."""

__version__ = "0.3.0"
