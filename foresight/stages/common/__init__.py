"""What several stages share: the run, its checkpoints, its players and its inputs."""
