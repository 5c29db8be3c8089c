"""Layers, quantisers and losses, in PyTorch."""
