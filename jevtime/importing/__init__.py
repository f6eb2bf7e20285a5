"""Another harness's log into a run."""
