"""Whole models, in PyTorch."""
