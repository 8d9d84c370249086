"""A small build system: stages with inputs, freshness checks, locks and resume. It knows nothing of RL."""
