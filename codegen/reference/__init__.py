"""An independent NumPy reference, which encloses every value that a right program may give."""
