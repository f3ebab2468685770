"""ONNX models: their matrix products run on the array, and the rest on the host."""
