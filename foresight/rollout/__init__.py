"""Many games and their players in, episodes out."""
