"""`foresight check`: tries a game out and names what is wrong with it."""
