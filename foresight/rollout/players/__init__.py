"""Who speaks: a model or a script."""
