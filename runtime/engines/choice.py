"""The engines by name. Each is imported only when it is chosen."""

import os

from hystfmu.engines.base import Engine, Wiring
from hystfmu.errors import InputError


def choose_engine(engine: str | None, device: str) -> str:
    if device not in ("cpu", "cuda"):
        raise InputError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if engine not in (None, "native", "onnxruntime"):
        raise InputError(f"engine must be 'native' or 'onnxruntime', not {engine!r}")
    if engine == "native" and device == "cuda":
        raise InputError("the native engine runs on the CPU only: use engine='onnxruntime' for CUDA")
    return engine or ("native" if device == "cpu" else "onnxruntime")


def open_engine(wiring: Wiring, engine: str | None, device: str, cores: int = 1, threads: int = 1) -> Engine:
    if choose_engine(engine, device) == "native":
        from hystfmu.engines.c.engine import NativeEngine

        return NativeEngine(wiring, cores, threads)
    from hystfmu.engines.onnxruntime.engine import OrtEngine

    return OrtEngine(wiring, cores, threads, device)


def usable_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
