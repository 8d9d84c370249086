"""One optimizer step: the objective, the KL anchor, importance weights and imitation."""
