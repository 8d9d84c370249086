"""Turns a command into stages, checks the machine's resources, and runs them."""
