"""Per-reply gradient norms and directional derivatives, for the foresight terms."""
