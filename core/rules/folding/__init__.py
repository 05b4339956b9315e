"""Rules that compute what is known before the model runs."""
