"""Where the time went, the quality of the answers in full, notable cases and warnings. Nothing here decides."""
