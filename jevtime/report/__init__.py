"""One summary of a run, and a renderer for each format. Nothing here reads or writes a run."""
