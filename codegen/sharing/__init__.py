"""Letting stages keep one configuration of the array, so that no switch comes between them."""
