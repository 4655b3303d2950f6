"""The picture of `hystfmu loss`."""

import numpy as np
from matplotlib.figure import Figure

from hystfmu.floats import Array

# Past so many cycles, the loss is drawn as its mean over a few of them.
MOST_CYCLES, MEANS = 64, 200


def draw(title: str, t: Array, B: Array, H: Array, w_loss: Array, f_ripple: float) -> Figure:
    """The loop, and beside it B and the loss over time."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplot_mosaic([["loop", "B"], ["loop", "loss"]], width_ratios=(2, 3))
    duration = t[-1] - t[0]
    cycles = duration * f_ripple
    scale, unit = (1e3, "ms") if duration > 1e-3 else (1e6, "µs")
    width = 0.3 if cycles > MOST_CYCLES else 1.2
    axes["loop"].plot(H, 1e3 * B, linewidth=width)
    axes["loop"].set(xlabel="H [A/m]", ylabel="B [mT]")
    axes["B"].plot(scale * t, 1e3 * B, linewidth=width)
    axes["B"].set(ylabel="B [mT]")
    edges = np.linspace(t[0], t[-1], min(MEANS, int(cycles / 8)) + 1) if cycles > MOST_CYCLES else t
    power = np.diff(np.interp(edges, t, w_loss)) / np.diff(edges)
    axes["loss"].plot(scale * (edges[1:] + edges[:-1]) / 2, power / 1e3, color="C3")
    axes["loss"].axhline(w_loss[-1] / duration / 1e3, color="grey", linestyle="--", linewidth=1)
    axes["loss"].set(xlabel=f"t [{unit}]", ylabel="Loss [kW/m³]", ylim=(0, None))
    axes["loss"].sharex(axes["B"])
    figure.suptitle(title, parse_math=False)
    return figure
