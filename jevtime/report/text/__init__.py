"""What reports say, as blocks that the terminal, Markdown and HTML each draw in their own way."""
