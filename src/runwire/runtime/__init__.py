"""A run's life: start, cancel, commit and fan-out."""
