"""What became of the runs of a span of time."""
