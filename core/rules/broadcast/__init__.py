"""Rules that make broadcasting explicit."""
