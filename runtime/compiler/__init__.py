"""ONNX graphs: how they are written, simplified, and lowered to statements that know no target."""
