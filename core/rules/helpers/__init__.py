"""Code that several rules share. No rule is defined here."""
