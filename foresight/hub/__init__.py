"""Publishing checkpoints and datasets on the Hugging Face Hub."""
