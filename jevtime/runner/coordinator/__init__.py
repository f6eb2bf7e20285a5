"""The user's process: it starts servers and workers, asks the rules, and writes the log."""
