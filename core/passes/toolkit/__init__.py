"""Building blocks that several lowerings share. There are no rules here."""
