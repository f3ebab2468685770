"""Passes over the whole workload, which end with its stages and their layouts."""
