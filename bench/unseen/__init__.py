"""Exports architectures that no profile or rule was fitted to. Each script runs in an environment of its own."""
