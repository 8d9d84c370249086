"""Arms by seeds: settle a question with intervals."""
