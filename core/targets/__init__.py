"""One data file for each target, and the checker that holds a model to its constraints."""
