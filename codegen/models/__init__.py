"""Runs whole models, checks their outputs, and reports on their layers."""
