"""One folder for each vendor's compiler, and the process, cache and installer that they share."""
