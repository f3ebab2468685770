"""A kernel as a core runs it: a loop of vector instructions, to be priced and printed."""
