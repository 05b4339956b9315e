"""Passes that change what a file declares, and compute nothing in a new way."""
