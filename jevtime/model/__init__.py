"""The shared types. Nothing here does I/O."""
