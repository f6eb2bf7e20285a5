"""What `compare` and `check` say."""
