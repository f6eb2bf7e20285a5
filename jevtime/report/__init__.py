"""SampleSummary into words, tables and charts. Nothing here computes one."""
