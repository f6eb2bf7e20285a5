"""The table of figures: each one's name, unit, better direction, margin, estimate and comparison."""
