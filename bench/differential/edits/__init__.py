"""Edits the inputs and outputs of generated models, and judges each result by running the original."""
