"""Rules that join several nodes into one."""
