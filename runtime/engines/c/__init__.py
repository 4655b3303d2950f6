"""The native engine: ONNX to C, compiled and cached."""
