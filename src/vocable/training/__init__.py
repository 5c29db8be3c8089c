"""The training loop, which names no model."""
