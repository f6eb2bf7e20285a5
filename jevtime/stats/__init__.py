"""Functions from arrays to numbers. A figure that the sample cannot support is None."""
