"""Prints the loops that kernels are priced by as C++, in AMD's aie_api."""

from aiesim.cpp.printing.source import print_kernels

__all__ = ["print_kernels"]
