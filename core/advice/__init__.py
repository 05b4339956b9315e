"""Turns the loop's outcome into the report's device section, warnings and next steps."""
