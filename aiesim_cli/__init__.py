"""The `aiesim` command: arguments in, calls, printing."""
