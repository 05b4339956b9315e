"""Runs in an environment of its own, with PyTorch."""
