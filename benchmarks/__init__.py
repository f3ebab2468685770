"""Measurements of speed. Each is a ratio, taken side by side in one run."""
