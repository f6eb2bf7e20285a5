"""Rows into cases: their gold, the built-in set, and the guess at which column is which."""
