"""Measurements beside peers and vendors' compilers. Not part of the installed product."""
