"""Passes that lay one stage on the array: tiles, buffers and streams."""
