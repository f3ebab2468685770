"""Fitting a device's timing constants to measured matmuls, and checking the result."""
