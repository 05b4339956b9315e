"""The loop that decides: it builds candidates from plans, has them checked, and keeps the best."""
