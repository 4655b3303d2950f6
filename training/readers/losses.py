"""Steady-state loss: tables of amplitudes, and one recorded period to a row."""

import numpy as np

from hystfmu.errors import InputError
from hystfmu.floats import Array
from hystfmu.spec import MU0
from hystfmu.training.data import Mask, Measurements, Periods, loop_area
from hystfmu.training.readers import limits, units
from hystfmu.training.readers.curves import marked_for_test, reversed_probe
from hystfmu.training.readers.records import FEWEST_POINTS
from hystfmu.training.readers.specimens import check_one_specimen
from hystfmu.training.readers.table import FLUXES, Column, Table

SAMPLES = 128
SINE = -1.0
# A table of more rows holds its periods in half the memory.
SINGLE_PRECISION_ROWS = 200_000


def ideal_flux(B_peak: Array, duty_p: Array, duty_n: Array) -> Array:
    """One period of B for each row, whose swing is twice `B_peak`.

    A negative `duty_p` is a sine. Otherwise the voltage is +1 for `duty_p`, 0, −1 for `duty_n` and 0 again, less
    its mean, with pauses of equal length.
    """
    phase = np.arange(SAMPLES) / SAMPLES
    shapes, which = np.unique(np.column_stack([duty_p, duty_n]), axis=0, return_inverse=True)
    waves = np.empty((len(shapes), SAMPLES))
    for wave, (up, down) in zip(waves, shapes, strict=True):
        if up < 0:
            wave[:] = np.sin(2 * np.pi * phase)
        else:
            pause = max(1 - up - down, 0) / 2
            widths = np.array([0, up, pause, down, pause])
            corners = np.cumsum(widths * (np.array([0, 1, 0, -1, 0]) - (up - down)))
            wave[:] = np.interp(phase, np.cumsum(widths), 2 * corners / np.ptp(corners))
    waves -= waves.mean(axis=1, keepdims=True)
    B = waves.astype(np.float32 if len(which) > SINGLE_PRECISION_ROWS else float, copy=False)[which]
    B *= B_peak[:, None]
    return B


def read_losses(table: Table) -> Measurements | None:
    flux, loss = table.find(*FLUXES), table.find("P")
    waveforms = table.find("B")
    if waveforms and waveforms.is_matrix:
        # Without a loss or a frequency the rows are windows of a record, unless they are MagNet's single periods.
        flux = waveforms
        if not (loss or (table.find("H") and (table.find("f", "dt") or table.options.f))):
            return None
    elif not (flux and loss):
        return None
    elif (frequency := table.find("f")) and table.is_empty(frequency):
        return None  # a tester's summary of a quasi-static measurement

    limits.check(table.source, len(table), limits.LOSS_ROWS, "rows of losses")
    if loss and not flux.is_matrix and (at_origin := _at_origin(table, flux, loss)).any() and not at_origin.all():
        table.keep_rows(~at_origin)
        table.remarks.append("Rows of no loss at no flux or frequency were left out.")
        return read_losses(table)

    notes: list[str] = []
    B, H, H_peak = table.flux_density(flux, waveforms=flux is waveforms), None, None
    if flux.is_matrix:
        if B.shape[1] < FEWEST_POINTS:
            raise table.error(None, f"{B.shape[1]} points are too few for a period. Give at least {FEWEST_POINTS}")
        B = B - B.mean(axis=1, keepdims=True)
        H = _field_waveforms(table, B)
    else:
        field = table.find("H_peak", "H")
        H_peak = table.si(field) if field else None
        table.require(B > 0, f"{flux.name} must be positive. Correct or delete the row")
        B_peak = B / 2 if flux.quantity == "B_pp" else B
        if flux.quantity in ("J", "J_peak") and H_peak is not None:
            B_peak = B_peak + MU0 * H_peak
        B = ideal_flux(B_peak, *_duties(table, notes))
    table.require(np.ptp(B, axis=1) > 0, "B never changes. Delete the row")
    f = _frequencies(table, B)
    P = _losses(table, loss, B, H, f, may_lack=H_peak is not None)
    H_dc = _bias(table, H, H_peak)
    if H is not None and (table.find("H_dc") or table.options.H_dc):
        H = H - H.mean(axis=1, keepdims=True) + H_dc[:, None]
    if (bare := table.find("t")) and not bare.unit and not bare.is_matrix and not table.find("T_degC"):
        raise table.implausible(bare, None, "a table of losses has no time", ", or rename it T_degC")
    T, mean = table.temperatures(), table.find("B_dc")
    B_dc = table.flux_density(mean) if mean else None
    periods = Periods(B, f, T, H_dc, P, marked_for_test(table), H, H_peak, not flux.is_matrix, table.source, B_dc)
    if not flux.is_matrix:
        check_one_specimen(table, periods)
    return Measurements(periods=(periods,), notes=tuple(notes))


def _at_origin(table: Table, flux: Column, loss: Column) -> Mask:
    """Makers draw their curves from there."""
    at_zero = [table.numbers(column) == 0 for column in (flux, table.find("f")) if column]
    return np.asarray(np.any(at_zero, axis=0) & (table.numbers(loss, allow_empty=True) == 0))


def _field_waveforms(table: Table, B: Array) -> Array | None:
    field = table.find("H")
    if field is None:
        return None
    H = table.si(field, waveforms=True)
    if H.shape != B.shape:
        raise InputError(f"{table.source}: H has the shape {H.shape}, but B {B.shape}. Give both alike")
    if np.median(loop_area(H, B)) < 0:
        raise table.error(None, f"the loops run the wrong way. {reversed_probe(field)}")
    return H


def _duties(table: Table, notes: list[str]) -> tuple[Array, Array]:
    up, down = table.find("duty_p"), table.find("duty_n")
    shape = table.named("signal form") or table.named("waveform") or table.named("shape")
    if up:
        duty_p = table.si(up)
        duty_n = table.si(down) if down else 1 - duty_p
        fits = (duty_p > 0) & (duty_n > 0) & (duty_p + duty_n < 1 + 1e-6)
        table.require(fits | (duty_p == SINE), "duties must be positive and sum to 1 at most, or be -1 for a sine")
        return duty_p, duty_n
    if shape:
        names = np.char.lower(table.text(shape))
        sine, triangle = np.char.startswith(names, "sin"), np.char.startswith(names, "tri")
        table.require(sine | triangle, f"{shape.name} must be sine or triangle. For others, add duty_p and duty_n")
    else:
        sine = np.ones(len(table), bool)
        notes.append("The table of losses names no waveform: B was taken as the peak of a sine.")
    return np.where(sine, SINE, 0.5), np.where(sine, SINE, 0.5)


def _frequencies(table: Table, B: Array) -> Array:
    column = table.find("f", "dt")
    if column is None:
        if table.options.f is None:
            raise InputError(f"{table.source} gives no frequency. Add a column f, or give it with --f")
        return np.full(len(table), table.options.f)
    values = table.si(column)
    table.require(values > 0, f"{column.name} must be positive. Correct or delete the row")
    if column.quantity == "dt":
        return 1 / (values * B.shape[1])
    # Steels are measured this slowly, but to a higher flux density; ferrites and powders are not.
    if not column.unit and values.max() < 5000 and B.max() < 0.6:
        why = f"{values.max():g} Hz is implausibly slow for a core that stays under {B.max():.2g} T"
        raise table.implausible(column, int(values.argmax()), why, ", such as kHz, or Hz if that is right")
    return values


def _losses(table: Table, column: Column | None, B: Array, H: Array | None, f: Array, may_lack: bool) -> Array:
    """With `may_lack`, an empty cell gives NaN."""
    from_loops = None if H is None else f * loop_area(H, B)
    if column is None:
        assert from_loops is not None
        table.require(from_loops > 0, "the loop runs the wrong way. Delete the row, or correct the probes' delay")
        return from_loops
    P = table.si(column, allow_empty=may_lack)
    if units.known_unit(column.unit, "W/m³") in units.PER_CYCLE:
        P = P * f
    table.require(~(P <= 0), f"{column.name} must be positive. Correct or delete the row")
    if np.isnan(P).all():
        return P
    if from_loops is not None and not 0.2 < (ratio := np.median(from_loops / P)) < 5:
        why = f"the loops' area times the frequency is {ratio:.3g} times the loss"
        raise table.implausible(column, None, why, ", such as kW/m3, and check that of the frequency")
    coercivity = np.nanmedian(P / (2 * f * np.ptp(B, axis=1)))
    if not column.unit and not 0.05 < coercivity < 1000:
        why = f"a loss of {np.nanmedian(P):.3g} W/m³ is implausible at this frequency and flux density"
        raise table.implausible(column, None, why, ", such as kW/m3 or W/kg, and check that of the frequency")
    return P


def _bias(table: Table, H: Array | None, H_peak: Array | None) -> Array:
    column = table.find("H_dc")
    if column is None and (H is None or table.options.H_dc is not None):
        return np.full(len(table), table.options.H_dc or 0.0)
    H_dc = table.si(column) if column else np.mean(np.asarray(H), axis=1)
    amplitude = H_peak if H is None else np.ptp(H, axis=1) / 2
    # Testers list their small offset here too, which is no measurement under bias.
    is_offset = amplitude is not None and np.quantile(np.abs(H_dc) / amplitude, 0.95) < 0.05
    return np.zeros(len(table)) if is_offset else H_dc
