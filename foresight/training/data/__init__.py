"""From episodes to token rows, samples and batches."""
