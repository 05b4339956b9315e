"""What every other folder builds on: errors, files, limits, the sandbox for runtimes, and the record of a change."""
