"""A winding's voltage and current from an oscilloscope or a simulator, as one mean period of B and H."""

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.loss.sampling import between, binned, distinct, integral
from hystfmu.loss.stretch import steady_stretch
from hystfmu.spec import MU0
from hystfmu.training.data import Curve, Mask, Measurements, Periods, loop_area
from hystfmu.training.data_options import flag
from hystfmu.training.readers import limits
from hystfmu.training.readers.curves import check_even, reversed_probe
from hystfmu.training.readers.records import known_changes
from hystfmu.training.readers.table import Column, Table

_FEWEST_SAMPLES, _SIMULATED_SAMPLES = 32, 4096
# Periods are alike if their means over so many bins differ by less than this share of their RMS.
_BINS, _MOST_CHANGE = 16, 0.03
_NO_LOSS = "Correct the delay between the two probes. A simulated inductor with no loss has nothing to fit"
_SWAPPED = "Check whether the columns of voltage and current are swapped"


def read_scope(table: Table) -> Measurements | None:
    voltage, current, options = table.find("v"), table.find("i"), table.options
    if not (voltage and current):
        return None
    limits.check(table.source, len(table), limits.POINTS, "points")
    if not (options.turns and options.area and options.length):
        missing = [flag(name) for name in ("turns", "area", "length") if getattr(options, name) is None]
        raise InputError(f"{table.source} holds voltage and current. Give the winding's {', '.join(missing)} (m², m)")
    if changes := [changed for _, changed in known_changes(table)]:
        return _of_each_condition(table, np.any(changes, axis=0))
    v, i, t = table.si(voltage), table.si(current), table.record_times()
    if len(v) < _FEWEST_SAMPLES:
        raise table.error(-1, f"{len(v)} points are too few. Record two periods or more, with 20 points in each")
    if not (np.ptp(v) and np.ptp(i)):
        raise table.error(None, "the voltage or the current never changes. Choose the columns with --v and --i")
    check_even(table, t, np.arange(len(t)))
    is_simulated = _is_simulated(table, t, i)
    t, v, i = _last_period(table, t, v, i) if is_simulated else (t - t[0], v, i)

    psi = integral(t, v)
    period = t[-1] if is_simulated else 1 / options.f if options.f else _period(table, t, psi)
    if period > t[-1] * (1 + 2 / len(t)) or period < 8 * t[-1] / len(t):
        raise table.error(None, f"the record does not resolve a whole period of {1 / period:g} Hz. Check --f")
    settled, notes = _settled(t, (v, i), period), []
    if not settled.all():
        notes.append(
            f"Only the record from {t[settled][0]:.4g} to {t[settled][-1]:.4g} s after its start repeats, and was used."
        )
        t, psi, i = t[settled] - t[settled][0], psi[settled], i[settled]
    # A voltage offset makes the flux drift in a line, and a drifting one in a parabola.
    B = _mean_period(t, psi, period, degree=2) / ((options.sense_turns or options.turns) * options.area)
    H = _mean_period(t, i, period, degree=1) * options.turns / options.length
    _check(table, current, H, B)

    offset = i[t < period * max(t[-1] // period, 1)].mean()
    H_dc = options.H_dc or 0.0
    if abs(offset) > 0.05 * np.ptp(i) and options.H_dc is None:
        H_dc = offset * options.turns / options.length * is_simulated
        taken = "taken as the bias. If it is none, give --H-dc 0"
        removed = "removed as the probe's offset. If it is a bias, give --H-dc"
        notes.append(f"A mean current of {offset:.3g} A was {taken if is_simulated else removed}.")
    T = float(table.temperatures().mean())
    row = [np.array([value]) for value in (1 / period, T, H_dc, loop_area(H, B) / period)]
    periods = Periods(B[None], row[0], row[1], row[2], row[3], np.zeros(1, bool), H[None] + H_dc, source=table.source)
    time = np.arange(len(B)) * period / len(B)
    # Under bias the mean of B is unknown, so the period has no place in the B–H plane.
    loops = () if H_dc else (Curve(H, B, "loop", t=time, T_degC=None if np.isnan(T) else T, source=table.source),)
    return Measurements(loops, (periods,), notes=tuple(notes))


def _of_each_condition(table: Table, changed: Mask) -> Measurements:
    """Traces that follow each other, as at several temperatures."""
    found = Measurements()
    for rows in np.split(np.arange(len(table)), np.flatnonzero(changed) + 1):
        part = table.rebuilt(table.columns, table.rows)
        part.keep_rows(rows)
        found += (read_scope(part) or Measurements()) + Measurements(notes=part.notes())
    table.used.update(table.columns)  # the parts' notes tell which were not
    return found


def _is_simulated(table: Table, t: Array, i: Array) -> bool:
    """An instrument's steps are equal. A simulator's crowd at its events, or write their instants twice."""
    steps = np.diff(t)
    if ((steps == 0) | (steps > 0.99 * steps.max())).all():
        is_event = np.abs(np.diff(i)) <= 1e-4 * np.ptp(i)
        table.require(np.append(True, (steps > 0) | is_event), "time stands still. Save it with more digits")
    return bool(steps.min() < 0.3 * steps.max())


def _last_period(table: Table, t: Array, v: Array, i: Array) -> tuple[Array, Array, Array]:
    """The steady state of a simulation, as means over equal steps with the end point."""
    instants, psi = distinct(t, integral(t, v))
    try:
        stretch = steady_stretch(instants, psi, table.options.f, drifts=True)
    except InputError as error:
        raise table.error(None, str(error)) from error
    start = stretch.end - stretch.period
    table.remarks += [f"The last period was used, from {start:.5g} s on.", *(f"{x}." for x in stretch.warnings())]

    def evenly(values: Array) -> Array:
        times, values = between(t, values, start, stretch.end)
        means = binned(times, integral(times, values), _SIMULATED_SAMPLES)
        return np.append(means, means[0])

    return np.linspace(0, stretch.period, _SIMULATED_SAMPLES + 1), evenly(v), evenly(i)


def _period(table: Table, t: Array, psi: Array) -> float:
    """The shift after which the flux repeats, apart from its drift."""
    grid = np.linspace(0, t[-1], len(t))
    flux = np.interp(grid, t, psi - np.polynomial.Polynomial.fit(t, psi, 2)(t))
    spectrum = np.abs(np.fft.rfft(flux * np.hanning(len(t)), 4 * len(t)))
    cycles = (spectrum[5:].argmax() + 5) / 4
    repeats = max(round(cycles / 2), 1)

    def mismatch(period: float) -> float:
        early = grid[grid <= t[-1] - repeats * period]
        early = early[:: len(early) // 4096 + 1]
        change = np.interp(early + repeats * period, t, psi) - np.interp(early, t, psi)
        return float(np.var(change - np.polynomial.Polynomial.fit(early, change, 1)(early)))

    period, width = t[-1] / cycles, 0.3 / cycles
    for _ in range(5):
        trials = (period * np.linspace(1 - width, 1 + width, 21)).clip(max=0.75 * t[-1] / repeats)
        period, width = min(trials, key=mismatch), width / 8
    if cycles < 1.5 or mismatch(period) > 0.01 * np.var(flux):
        raise table.error(None, "the voltage does not repeat. Record two steady periods or more, or give --f")
    return float(period)


def _settled(t: Array, signals: tuple[Array, ...], period: float) -> Mask:
    """The longest run of periods that are alike, and of equal runs the last. A burst's first periods are not."""
    step = t[-1] / (len(t) - 1)
    count = int((t[-1] + step) / period)
    if count < 2:
        return np.ones(len(t), bool)
    edges = t[-1] - period * np.linspace(count, 0, count * _BINS + 1)
    alike = np.ones(count - 1, bool)
    for values in signals:
        # Means over a few bins hide the noise, and a period's own mean hides a probe's drift.
        means = np.diff(np.interp(edges, t, integral(t, values))).reshape(count, _BINS)
        means -= means.mean(axis=1, keepdims=True)
        alike &= np.diff(means, axis=0).std(axis=1) < _MOST_CHANGE * means.std(axis=1)[1:]
    if alike.all():
        return np.ones(len(t), bool)
    run = max(reversed(np.split(np.arange(count), np.flatnonzero(~alike) + 1)), key=len)
    return (t > edges[run[0] * _BINS] - 0.99 * step) & (t < edges[(run[-1] + 1) * _BINS] + 0.99 * step)


def _mean_period(t: Array, values: Array, period: float, degree: int) -> Array:
    """The mean over all whole periods, less the offset and a polynomial drift."""
    step = t[-1] / (len(t) - 1)
    count, samples = max(int(t[-1] / period), 1), min(round(period / step), 1024)
    early = t[t <= t[-1] - period]
    if len(early) > degree:
        # What changes from one period to the next is drift: d(t + period) − d(t) = change(t).
        change = np.interp(early + period, t, values) - values[: len(early)]
        order = degree - 1 if len(early) > samples else 0
        rate = np.polynomial.Polynomial.fit(early + period / 2, change / period, order)
        values = values - rate.integ()(t)
    elif degree > 1:  # a single period: the flux must close on itself
        after_a_period = np.interp(
            period, np.append(t, t[-1] + 2 * step), np.append(values, 3 * values[-1] - 2 * values[-2])
        )
        values = values - (after_a_period - values[0]) * t / period
    # Means over bins, not point samples, so that a long record's noise averages out.
    running = integral(t, values)
    edges = np.linspace(0, min(count * period, t[-1]), count * samples + 1)
    mean = (np.diff(np.interp(edges, t, running)) / np.diff(edges)).reshape(count, samples).mean(axis=0)
    return mean - mean.mean()


def _check(table: Table, current: Column, H: Array, B: Array) -> None:
    alike, area = np.corrcoef(H, B)[0, 1], loop_area(H, B)
    if alike < 0 and area < 0:
        raise table.error(None, f"the loop runs the wrong way. {reversed_probe(current)}")
    if alike < 0:
        raise table.error(None, f"the flux falls as the current rises. {_SWAPPED}")
    if area <= 0:
        raise table.error(None, f"the loop runs the wrong way, or has no area. {_NO_LOSS}")
    permeability = np.ptp(B) / np.ptp(H) / MU0
    if B.max() > 5 or not 0.9 < permeability < 3e6:
        raise table.error(
            None,
            f"B would reach {B.max():.3g} T at a relative permeability of {permeability:.3g}, which is implausible. "
            "Give --area in m² and --length in m, and the columns' units with --unit",
        )
