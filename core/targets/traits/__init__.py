"""The properties of a node that a profile's constraints can ask about."""
