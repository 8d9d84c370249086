"""What `foresight view --launch` adds to the page: starting runs, and editing scenarios."""
