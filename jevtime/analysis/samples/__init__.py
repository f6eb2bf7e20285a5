"""One arm at one load: its attempts, answers, rate and cost. A sweep is a list of samples."""
