"""The processes that pace, send and validate."""
