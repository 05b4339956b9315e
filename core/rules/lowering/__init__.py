"""Rules that restate a node in a form that more devices take."""
