"""The HTTP servers behind `view`, `play --web`, `host` and `serve`."""
