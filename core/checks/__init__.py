"""The checks that a candidate must pass. Each returns findings."""
