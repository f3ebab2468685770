"""Values: the bytes of every memory, and the compiled code that moves and computes them."""
