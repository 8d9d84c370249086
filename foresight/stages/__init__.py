"""A class for each stage: what it reads, what it writes, and how it runs."""
