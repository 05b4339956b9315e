"""Asks a vendor's compiler about a model, and ties what it says to our nodes."""
