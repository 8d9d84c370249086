"""The stages, their folders and their order."""
