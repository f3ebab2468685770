"""linalg on tensors, translated into a design."""
