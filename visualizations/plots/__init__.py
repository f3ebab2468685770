"""Matplotlib figures. None of them touches pyplot or changes rcParams."""
