"""The check that an exported graph repeats what torch computes."""

import numpy as np
import torch
from torch import Tensor

from hystfmu.engines.onnxruntime.sessions import open_session
from hystfmu.errors import ModelError
from hystfmu.export.cell import Cell, Predictor, Tensors
from hystfmu.export.stepping import rollout, start_inputs

TOLERANCE = 1e-4
CORES, STEPS = 5, 1000


def check_parity(model: Cell | Predictor, graph: bytes, steps: int = STEPS) -> None:
    """Raise unless onnxruntime repeats torch, at another batch size than the export's and over a long rollout."""
    spec, session, random = model.spec, open_session(graph), np.random.default_rng(0)
    accepted, names = {each.name for each in session.get_inputs()}, [each.name for each in session.get_outputs()]

    def run(feeds: Tensors) -> Tensors:
        results = session.run(
            names, {name: value.contiguous().numpy() for name, value in feeds.items() if name in accepted}
        )
        return dict(zip(names, map(torch.from_numpy, results), strict=True))

    def exported(x: Tensor, dx: Tensor, dt: Tensor, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        results = run({"x": x, "dx": dx, "dt": dt} | inputs | {f"state.{name}": value for name, value in state.items()})
        return results, {name: results.pop(f"next.{name}") for name in state}

    def waves(phase: np.ndarray, *shape: int) -> Tensor:
        """Two tones of random strength and phase in each row, which give minor loops inside major ones."""
        phase = phase.reshape(*phase.shape, *[1] * len(shape))
        strength, shift = random.uniform(0.1, 1, (2, 2, len(phase), 1, *shape))
        tones = 0.8 * strength[0] * np.sin(phase + 6 * shift[0]) + 0.2 * strength[1] * np.sin(5 * phase + 6 * shift[1])
        return torch.from_numpy(spec.drive.nominal * tones)

    cores = 100 if isinstance(model, Predictor) else CORES
    inputs = start_inputs(spec, cores)
    inputs |= {
        name: torch.from_numpy(random.uniform(*spec.ranges[name], inputs[name].shape))
        for name in inputs
        if name in spec.ranges
    }
    if isinstance(model, Predictor):
        B = waves(np.tile(np.linspace(0, 2 * np.pi, spec.samples, endpoint=False), (cores, 1)))
        with torch.no_grad():
            expected, found = model.outputs(B, inputs), run({"B": B} | inputs)
    else:
        dt = spec.period / 200 * random.uniform(0.1, 1.9, (cores, steps))
        x = waves(2 * np.pi / spec.period * dt.cumsum(1), *spec.drive.shape)
        expected, found = rollout(model, x, dt, inputs), rollout(model, x, dt, inputs, exported)
    for name in expected.keys() - {"slope"}:  # a slope jumps where rounding flips a switch
        error, scale = (found[name] - expected[name]).abs().max(), expected[name].abs().max()
        # A trust falls steeply, and may be near 0 in all the rows that are tried.
        if not error <= (10 * TOLERANCE if name == "trust" else TOLERANCE * scale):
            raise ModelError(
                f"the exported graph differs from torch: {name} is off by {error:.3g} where it reaches {scale:.3g}. "
                "The model must be finite and pure, and must not branch in Python on values or on the batch size"
            )
