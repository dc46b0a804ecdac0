"""ONNX export. Its modules need the `onnx` package."""
