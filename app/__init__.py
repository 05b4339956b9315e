"""The service and the command line. They know nothing about graphs."""
