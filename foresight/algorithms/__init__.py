"""Who earned what: returns, baselines and foresight terms, as pure functions of numbers."""
