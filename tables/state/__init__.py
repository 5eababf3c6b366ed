"""What a run remembers: its clock, its window of steps, its leases and its retries."""
