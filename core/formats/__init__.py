"""One folder for each file format: its reader, writer, dialect, builder and runner."""
