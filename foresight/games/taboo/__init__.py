"""Adversarial WordTaboo."""
