"""Turns a rule's example into a model of each format. docs/architecture.md has the notation."""
