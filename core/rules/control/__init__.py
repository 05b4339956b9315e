"""Rules that unroll loops and inline calls."""
