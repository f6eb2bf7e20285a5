"""The intervals behind the answer, what would settle the rest, and what could make it wrong."""
