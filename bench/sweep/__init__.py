"""Holds a target's profile against its compiler, on generated models."""
