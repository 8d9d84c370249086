"""Process-wide services: ranks, signals, progress, trackers, plugins and cleanup."""
