"""Settings with their descriptions, presets, and loading them."""
