"""What a run stores about itself: manifests, lineage and settings, and their migrations."""
