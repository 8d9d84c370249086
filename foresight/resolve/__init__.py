"""Resolves a command's settings from presets, recipes, what the run stored, files and flags."""
