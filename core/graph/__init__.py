"""The graph that every format is read into, its editor, and what a format has to provide."""
