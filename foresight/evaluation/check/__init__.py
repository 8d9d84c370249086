"""This is `foresight check`, which tries a game out and names what is wrong with it."""
