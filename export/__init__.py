"""torch to ONNX, with a parity check."""

from hystfmu.export.cell import Cell, Model, Predictor
from hystfmu.export.stepping import rollout
from hystfmu.export.writer import export_onnx

__all__ = ["Cell", "Model", "Predictor", "export_onnx", "rollout"]
