"""The onnxruntime engine, on the CPU or on CUDA."""
