"""onnxruntime sessions that run where they were asked to, or not at all."""

import os
from typing import Any

from hystfmu.errors import EngineError, InputError

# onnxruntime's builds report usage to their maker unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

CUDA = "CUDAExecutionProvider"


def open_session(model: bytes, device: str = "cpu", threads: int = 1, capture: bool = False) -> Any:
    """With `capture`, CUDA records each run's kernels once and replays them."""
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if device == "cuda":
        if CUDA not in onnxruntime.get_available_providers():
            raise EngineError("CUDA was asked for, but this build of onnxruntime has none: install onnxruntime-gpu")
        onnxruntime.preload_dlls()
    # TF32 keeps ten bits of mantissa, too few for the parity that the engines promise.
    providers = [(CUDA, {"use_tf32": 0, "enable_cuda_graph": int(capture)})] * (device == "cuda") + [
        "CPUExecutionProvider"
    ]
    no_cuda = "CUDA was asked for, but onnxruntime cannot start it: it needs an NVIDIA GPU, its driver, CUDA and cuDNN"
    try:
        session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    except Exception as error:
        raise EngineError(f"{no_cuda if device == 'cuda' else 'onnxruntime cannot run this model'}: {error}") from error
    if device == "cuda" and CUDA not in session.get_providers():
        raise EngineError(no_cuda)
    return session
