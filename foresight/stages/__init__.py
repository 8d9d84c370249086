"""A class for each stage: what it reads, what it writes, and how it runs.

Planning a stage and finding it done need no PyTorch, which takes seconds to load. So the files here import what needs
it inside the functions that do the work.
"""
