"""ONNX graphs composed around a cell: drives, winding, solver and loss bookkeeping."""
