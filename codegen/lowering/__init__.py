"""Passes that turn a planned stage into buffers, descriptors, core code and host code."""
