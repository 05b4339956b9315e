"""Runs rules on a graph: it matches them to nodes, vets what they propose, and records each change."""
