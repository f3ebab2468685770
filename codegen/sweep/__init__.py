"""Sweeps: a design simulated at every combination of some of its keys."""
