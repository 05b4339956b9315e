"""Runs the compiled model where this machine can, and holds its outputs to those of the original on the CPU."""
