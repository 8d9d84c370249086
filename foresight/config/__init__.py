"""The declarations of all settings, and their validation."""
