"""Send bytes, return bytes and stamps. Knows nothing about judges."""
