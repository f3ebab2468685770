"""The timing rules. Each is plain Python that Numba can also compile."""
