"""Gives a model another batch size, where its rows provably stay apart."""
