"""Evolutionary search over code, with a language model as the crossover (EvoPrompting, arXiv 2302.14838)."""
