"""Writes a design out as a project that AMD's tools build and a Ryzen AI laptop runs.

`linkage` turns the program's kernels into C++ functions, `margins` sizes what only a compiler
knows for sure, `dispatch` says what the host starts and when, `host_files` tells run.py of that,
`project` renders the files, and `folder` writes them. `checking` runs an export in the simulator.
"""
