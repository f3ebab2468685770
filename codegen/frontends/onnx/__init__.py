"""Translates an ONNX model into workloads."""
