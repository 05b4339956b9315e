"""Restates each kind of node at a lower rank, for the rule lower-rank."""
