"""Teach language models strategic dialogue by self-play."""
