"""Lowers each kernel to a routine: rows of vector instructions that compiled code runs."""
