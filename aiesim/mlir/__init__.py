"""MLIR-AIE text: the Program's stored form, and the files that IRON designs print."""
