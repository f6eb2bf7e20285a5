"""Where the time went, what became of the missing verdicts, and the quality in full."""
