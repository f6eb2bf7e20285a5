"""Where the runner, the log and the reports meet. The command line and the Python API both call this."""
