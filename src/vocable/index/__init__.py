"""The index on disk, and search in it. Nothing here needs PyTorch."""
