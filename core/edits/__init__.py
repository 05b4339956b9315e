"""Edits of a model's inputs and outputs: pins, cuts, fixed inputs and a new batch size."""
