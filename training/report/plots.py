"""The report's pictures. Measurements are dark, and the model is in colour."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from hystfmu.floats import Array
from hystfmu.loss.material import LossMaterial
from hystfmu.modelfile import ModelFile
from hystfmu.spec import TEMPERATURE, CellSpec, Port
from hystfmu.training.data import Curve, Datasheet, Periods, short_name
from hystfmu.training.evaluation import Comparison, predict_curve, predict_loss, steady_state
from hystfmu.training.figures import nearest_to_room
from hystfmu.training.readers.losses import SINE, ideal_flux

DATA_COLOUR, MODEL_COLOUR = "#1c2330", "#e4572e"
MOST_PANELS = 9
_GRID = 12


@dataclass(frozen=True)
class Picture:
    """A figure of the page. `image` is a PNG as a data URL."""

    title: str
    caption: str
    image: str

    @classmethod
    def of(cls, title: str, caption: str, figure: Figure) -> "Picture":
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
        return cls(title, caption, "data:image/png;base64," + base64.b64encode(png.getvalue()).decode())


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = 2 if count in (1, 2, 4) else 3
    rows = -(-count // columns)
    figure = Figure(figsize=(10, rows * (3.9 if columns == 2 else 3)), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _label(port: Port) -> str:
    return _literal(f"{port.description} [{port.unit}]" if port.unit else port.description)


def _axis_labels(spec: CellSpec) -> dict[str, str]:
    if spec.magnetic:
        return {"xlabel": "H [A/m]", "ylabel": "B [T]"}
    return {"xlabel": _label(spec.drive), "ylabel": _label(spec.response)}


def _plain_ticks(axis: Axis, form: EngFormatter | str) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(form)
    axis.set_minor_formatter(NullFormatter())


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _recorded_periods(model: ModelFile, comparison: Comparison) -> list[tuple[Curve, Curve]]:
    """Loops of rising loss among the rows that have H. Under bias the mean of B is the model's."""
    rows = [(each, row) for each, _ in comparison.losses if each.H is not None for row in range(len(each))]
    rows.sort(key=lambda pair: pair[0].P[pair[1]])
    pairs = []
    for each, row in (rows[index] for index in _spread(len(rows), 6)):
        assert each.H is not None
        B, H, f, T = each.B[row], each.H[row], each.f[row], each.T_degC[row]
        offset = steady_state(model, each.rows(np.array([row]))).offset
        label = EngFormatter("Hz", 0)(f) + (f", {T:g} °C" if np.isfinite(T) else "")
        t = np.arange(len(B)) / (f * len(B))
        curve = Curve(H, B + offset, "loop", t=t, T_degC=T if np.isfinite(T) else None, source=label)
        pairs.append((curve, predict_curve(model, curve)))
    return pairs


def _own_loops(model: ModelFile) -> list[Curve]:
    """The model's loops at three amplitudes within its range, at its typical period."""
    spec, phase = model.spec, np.arange(800) / 800
    low, high = spec.ranges.get(spec.drive.name, (-spec.drive.nominal, spec.drive.nominal))
    curves = []
    for share in (1, 0.2, 0.05) if spec.drive.name == "H" else (1, 0.6, 0.3):
        drive = (low + high) / 2 + share * (high - low) / 2 * np.cos(2 * np.pi * phase)
        curve = Curve(drive, drive, "loop", spec.magnetic, phase * spec.period, x_unit="", y_unit="")
        curves.append(predict_curve(model, curve))
    return curves


def loop_picture(model: ModelFile, comparison: Comparison, datasheet: Datasheet | None) -> Picture | None:
    if model.spec.is_predictor:
        return None
    pairs = [comparison.curves[index] for index in _spread(len(comparison.curves), MOST_PANELS)]
    pairs = pairs or _recorded_periods(model, comparison)
    if not pairs:
        figure, axes = _panels(2)
        curves = _own_loops(model)
        for panel in axes:
            for curve in curves:
                _draw(panel, curve, MODEL_COLOUR, 1.2)
            if datasheet:
                _mark_datasheet(panel, datasheet)
            panel.set(**_axis_labels(model.spec))
        _zoom(axes[1], curves[0])
        timing = f" at {EngFormatter('Hz', 0)(1 / model.spec.period)}" if model.spec.rate_dependent else ""
        dots = " Dots are the datasheet's values nearest to 25 °C." if datasheet else ""
        return Picture.of("Modelled loops", f"Under a sine{timing}, and their middle enlarged.{dots}", figure)

    labels = _axis_labels(model.spec)
    if straightened := _less_their_line(pairs):
        pairs, labels["ylabel"] = straightened, f"{labels['ylabel']}, less a line"
    figure, axes = _panels(max(len(pairs), 2))
    for panel, (measured, modelled) in zip(axes, pairs * 2, strict=False):
        _draw(panel, measured, DATA_COLOUR, 2.0, "measured")
        _draw(panel, modelled, MODEL_COLOUR, 1.0, "modelled")
        panel.set(**labels)
        panel.set_title(_literal(short_name(measured.source)[-48:]), fontsize="medium")
    if len(pairs) == 1:
        _zoom(axes[1], pairs[0][0])
    axes[0].legend(loc="lower right")
    shown = f"{len(pairs)} of {len(comparison.curves)} records. " if len(comparison.curves) > len(pairs) else ""
    return Picture.of(
        "Measured and modelled loops", f"{shown}The model is driven by the measured {model.spec.drive.name}.", figure
    )


def _less_their_line(pairs: list[tuple[Curve, Curve]]) -> list[tuple[Curve, Curve]]:
    """The curves less one straight line, if that is all that a plot of them would show. Else none."""
    x, y = np.concatenate([(measured.x, measured.y) for measured, _ in pairs], axis=1)
    line = np.polynomial.Polynomial.fit(x, y, 1)
    if np.ptp(y - line(x)) > 0.03 * np.ptp(y):
        return []
    return [(replace(a, y=a.y - line(a.x)), replace(b, y=b.y - line(b.x))) for a, b in pairs]


def _draw(panel: Axes, curve: Curve, colour: str, width: float, label: str = "") -> None:
    order = np.arange(len(curve.x)) if curve.scored is None else np.flatnonzero(curve.scored)
    order = np.append(order, order[0]) if curve.kind == "loop" else order
    width = width / 2 if len(order) > 3000 else width
    panel.plot(curve.x[order], curve.y[order], color=colour, linewidth=width, label=label)
    panel.grid(alpha=0.3)
    panel.locator_params(axis="x", nbins=6)


def _zoom(panel: Axes, curve: Curve) -> None:
    """Show where the response crosses the middle half of its range."""
    low, high = np.interp([0.25, 0.75], [0, 1], [curve.y.min(), curve.y.max()])
    inside = curve.x[(low <= curve.y) & (curve.y <= high)]
    if len(inside) > 1 and np.ptp(inside):
        margin = 0.1 * np.ptp(inside)
        panel.set(xlim=(inside.min() - margin, inside.max() + margin), ylim=(low, high))
    panel.set_title("the middle, enlarged", fontsize="medium")


def _mark_datasheet(panel: Axes, sheet: Datasheet) -> None:
    B_sat, H_sat, B_r, H_c = (
        nearest_to_room(values) if values else np.nan
        for values in (sheet.B_sat, sheet.H_sat, sheet.B_remanent, sheet.H_coercive)
    )
    panel.plot([H_sat, 0, H_c], [B_sat, B_r, 0], "o", color=DATA_COLOUR)


def _joined(comparison: Comparison) -> tuple[Array, ...]:
    """Frequency, amplitude, temperature, measured loss and modelled loss of all rows."""
    parts = [(rows.f, rows.amplitudes, rows.T_degC, rows.P, P) for rows, P in comparison.losses]
    return tuple(np.concatenate(parts, axis=1)) if parts else (np.zeros(0),) * 5


def _map_grid(model: ModelFile, hottest: float, f: Array, B: Array) -> Sequence[Array]:
    """Frequencies and amplitudes that span the model's range, and the measured `f` and `B` if there are any."""
    spec = model.spec
    f_low, f_high = (f.min(), f.max()) if len(f) else (0.2 / spec.period, 5 / spec.period)
    f_low, f_high = spec.ranges.get("f", (f_low, f_high))
    f_low = f_low or min(0.2 / spec.period, f_high / 10)  # slow loops count as 0 Hz, which no logarithmic axis has
    wider = max(1.3, np.sqrt(10 * f_low / f_high))  # a decade at least
    top = spec.ranges.get("B", (0, 1))[1]
    B_low, B_high = (min(B.min(), top / 4), max(B.max(), top / 2)) if len(B) else (top / 20, top)
    if spec.is_predictor:  # it refuses a saturated core
        B_high = min(B_high, 0.95 * float(LossMaterial.of(model).limits.saturation(np.array(hottest))))
    return np.meshgrid(np.geomspace(f_low / wider, f_high * wider, _GRID), np.geomspace(B_low / 1.1, B_high, _GRID))


def _loss_of_sines(model: ModelFile, f: Array, B_peak: Array, T_degC: float) -> Array:
    count = f.size
    rows = Periods(
        B=ideal_flux(B_peak.ravel(), np.full(count, SINE), np.full(count, SINE)),
        f=f.ravel(),
        T_degC=np.full(count, T_degC),
        H_dc=np.zeros(count),
        P=np.full(count, np.nan),
        is_test=np.zeros(count, bool),
    )
    return predict_loss(model, rows)


def loss_picture(model: ModelFile, comparison: Comparison) -> Picture | None:
    spec = model.spec
    if not spec.magnetic:
        return None
    f, B, T, P, _ = _joined(comparison)
    temperatures = sorted(set(spec.ranges.get(TEMPERATURE.name, [TEMPERATURE.start])))
    grid = _map_grid(model, temperatures[-1], f, B)
    predicted = [_loss_of_sines(model, grid[0], grid[1], T_degC) for T_degC in temperatures]
    if not (np.array(predicted) > 0).any():
        return None
    maps = np.ma.masked_less_equal(predicted, 0).reshape(-1, _GRID, _GRID)

    figure, axes = _panels(len(temperatures))
    colours: dict[str, Any] = {"norm": LogNorm(maps.min(), maps.max()), "cmap": "viridis"}
    for panel, T_degC, losses in zip(axes, temperatures, maps, strict=True):
        shading = panel.pcolormesh(*grid, losses, shading="gouraud", **colours)
        lines = panel.contour(*grid, losses, locator=LogLocator(), colors="white", linewidths=0.7)
        panel.set(xscale="log", yscale="log", xlabel="f [Hz]", ylabel="peak B [T]")
        panel.clabel(lines, fmt=EngFormatter("W/m³").format_data, fontsize="small")
        _plain_ticks(panel.xaxis, EngFormatter())
        _plain_ticks(panel.yaxis, "{x:g}")
        near = np.flatnonzero(~(np.abs(T - T_degC) > 5) | (TEMPERATURE.name not in spec.ranges))[:400]
        panel.scatter(f[near], B[near], 16, P[near], edgecolors=DATA_COLOUR, linewidths=0.4, **colours)
        if TEMPERATURE.name in spec.ranges:
            panel.set_title(f"{T_degC:g} °C", fontsize="medium")
    figure.colorbar(shading, ax=axes, label="loss [W/m³]")
    caption = "The model's loss under a sine with no bias."
    if not spec.knows_frequency:
        caption += " It is rate-independent, so its loss per cycle is the same at all frequencies."
    if len(f):
        caption += " Dots are measurements of any waveform, on the same scale of colours."
    return Picture.of("Loss map", caption, figure)


def error_picture(comparison: Comparison) -> Picture | None:
    of_curves, of_losses = 100 * comparison.curve_errors(), 100 * comparison.loss_errors()
    response = comparison.spec.response.name
    kinds = {f"error of {response} [% of its peak]": of_curves, "error of the loss [%]": of_losses}
    kinds["error of the peak H [%]"] = 100 * comparison.peak_field_errors()
    kinds = {label: values for label, values in kinds.items() if len(values)}
    if not kinds:
        return None
    figure, axes = _panels(len(kinds) + 1 if len(of_losses) else len(kinds))
    for panel, (label, values) in zip(axes, kinds.items(), strict=False):
        reach = 1.2 * np.quantile(np.abs(values), 0.99) or 1.0
        panel.hist(values.clip(-reach, reach), np.linspace(-reach, reach, 42).tolist(), color=MODEL_COLOUR)
        panel.set(xlabel=label, ylabel="samples" if values is of_curves else "rows")
    if len(of_losses):
        f, _, _, P, _ = _joined(comparison)
        dots = axes[-1].scatter(P, of_losses, 10, f, norm=LogNorm(f.min() / 1.6, f.max() * 1.6))
        axes[-1].set(xscale="log", xlabel="measured loss [W/m³]", ylabel="error of the loss [%]")
        axes[-1].axhline(0, color=DATA_COLOUR, linewidth=0.7)
        _plain_ticks(figure.colorbar(dots, label="f [Hz]").ax.yaxis, EngFormatter())
    return Picture.of(
        "Error distribution", "Modelled less measured. The outermost bars hold all that lies beyond.", figure
    )
