"""A scenario file into typed, checked values."""
