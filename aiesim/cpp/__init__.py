"""Runs users' C++ kernels on the host.

`include` is our own `aie_api`. `building` compiles a `source` against it, `runtime` calls the
result for the engine, and `pricing` turns the operations that a call counted into cycles.
`printing` goes the other way, and writes a generated kernel as C++.
"""
