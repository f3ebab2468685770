"""Choosing a schedule: quickly by estimate, or thoroughly by simulation."""
