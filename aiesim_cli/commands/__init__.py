"""One module for each command.

All of them are imported on every start, so each imports what it calls inside its function.
"""
