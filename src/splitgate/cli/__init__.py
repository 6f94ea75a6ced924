"""Private: the command line, which parses, calls and prints."""
