"""What to compute, whatever file it came from."""
