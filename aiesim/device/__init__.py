"""Descriptions of chips: their grid, their limits and their timing."""
