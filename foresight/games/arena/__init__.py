"""Games that are described in a file: rules, seats and players."""
