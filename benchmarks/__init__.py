"""Measurements of speed, as ratios taken side by side, of the tuner, and of a real model."""
