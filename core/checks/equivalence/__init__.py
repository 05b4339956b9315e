"""Runs the original and the rewritten model on the CPU, and compares their results."""
