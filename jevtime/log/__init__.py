"""Writing, reading and importing runs."""
