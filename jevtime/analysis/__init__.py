"""A run into figures and conclusions, each computed once. Nothing here does I/O."""
