"""The shipped dynamic models. The ferrites share a network at first, and each then goes on alone."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from hystfmu.core import load
from hystfmu.export import export_onnx
from hystfmu.export.cell import Model
from hystfmu.loss import core_loss
from hystfmu.modelfile import write_card
from hystfmu.spec import MU0, Card
from hystfmu.training.data import Curve, Datasheet, Measurements, Periods
from hystfmu.training.evaluation import predict_loss
from hystfmu.training.families.dynamic import DynamicCell
from hystfmu.training.families.dynamic.fitting import fit_from
from hystfmu.training.families.dynamic.points import usable_permeabilities
from hystfmu.training.families.dynamic.pretraining import pretrain, untrained
from hystfmu.training.family import FitOptions, Fitted
from hystfmu.training.library.energy import Steel, steels
from hystfmu.training.library.loss import ferrites, p95
from hystfmu.training.readers import read

CREDIT = (
    "MagNet (Serrano et al. and Li et al., IEEE Trans. Power Electronics, 2023), MIT licence; the unbiased periods as "
    "resampled by the University of Bristol's MagNet Challenge team. The maker's datasheet, as collected in "
    "PyOpenMagnetics, MIT licence."
)
TRANSIENT_CREDIT = " Transients: MagNetX (Wang et al., APEC 2025), MIT licence."
TRANSIENT_DT = 62.5e-9
PRIMED_ON = (100, 500, 900)
STEEL_LOSS_FROM_T = 0.29
# A ferrite whose training rows have a higher p95 gets a second, longer fit, with more rows and fewer biased ones.
GOOD_ENOUGH, TAUGHT_ROWS, BIASED_ROWS = 0.02, 6000, 5000


def build(data: Path, out: Path, executor: Executor, effort: float = 1.0) -> None:
    folder = out / "dynamic"
    folder.mkdir(parents=True, exist_ok=True)
    materials, steel = ferrites(data), steels(data)["NO20"]
    shared = executor.submit(pretrain, [each.split()[0] for each in materials.values()], FitOptions(effort=effort))
    for path in data.glob("ferrite_transient/*.npz"):
        materials[path.stem] += read(path, dt=TRANSIENT_DT)
    materials["N87"] += measured_field(data)
    jobs = [executor.submit(_build_steel, steel, folder / "NO20.onnx", effort)]
    for (name, each), cell in zip(materials.items(), shared.result(), strict=True):
        jobs.append(executor.submit(_build_ferrite, cell, each, folder / f"{name}.onnx", effort))
    for job in jobs:
        job.result()


def measured_field(data: Path) -> Measurements:
    """N87's periods with H. Their ring loses a sixth less than the loss rows' ring, so they take that one's loss."""
    (rows,) = read(data / "magnet_folder" / "N87", T_degC=25).periods
    return Measurements(periods=(replace(rows, P=np.asarray(core_loss("N87", rows.B, rows.f, rows.T_degC))),))


def specialise(shared: Model, data: Measurements, effort: float) -> Fitted:
    return fit_from(shared, "the network that all ferrites share", data, FitOptions(effort=effort))


def datasheet_errors(model: Path | str, sheet: Datasheet) -> dict[str, float]:
    """The worst relative misses of the quasi-static curves, over the datasheet's temperatures."""
    misses: dict[str, list[float]] = {"initial permeability": [], "saturation": [], "remanence": [], "coercivity": []}
    core = load(model, "H")

    def visit(T: float, *fields: float) -> np.ndarray:
        core.T_degC = T
        core.reset()
        return core.run(np.array(fields), core.model.spec.settle).B

    for T, mu in usable_permeabilities(sheet).items():
        misses["initial permeability"].append(visit(T, 0.1)[0] / (0.1 * MU0 * mu) - 1)
    for T, B_sat in sheet.B_sat.items():
        H = np.r_[sheet.H_sat[T], np.linspace(0, -200, 401)]
        B = visit(T, *H)
        misses["saturation"].append(B[0] / B_sat - 1)
        if T in sheet.B_remanent:
            misses["remanence"].append(B[1] / sheet.B_remanent[T] - 1)
            misses["coercivity"].append(np.interp(0, -B, -H) / sheet.H_coercive[T] - 1)
    return {name: float(np.abs(values).max()) for name, values in misses.items() if values}


def transient_error(model: Path | str, windows: tuple[Curve, ...], known: int) -> float:
    """The mean over the windows of RMS(error)/RMS(H), after priming on their first `known` samples."""
    B, H = np.array([each.y for each in windows]), np.array([each.x for each in windows])
    core = load(model, batch=len(windows), T_degC=[each.T_degC for each in windows])
    core.prime(B=B[:, :known], H=H[:, :known], dt=TRANSIENT_DT)
    misses = core.run(B[:, known:], TRANSIENT_DT).H - H[:, known:]
    return float(np.mean(np.linalg.norm(misses, axis=1) / np.linalg.norm(H[:, known:], axis=1)))


def steel_error(model: Path | str, data: Measurements) -> float:
    tables = [rows.rows(rows.B.max(axis=1) > STEEL_LOSS_FROM_T) for rows in data.periods]
    return p95(np.concatenate([predict_loss(model, rows) for rows in tables]), np.concatenate([r.P for r in tables]))


def _taught_rows(material: str, rows: Periods) -> Periods:
    """New mixes of the rows' shapes and conditions, with the losses that the shipped period predictor gives them."""
    rng = np.random.default_rng(0)
    rows = rows.rows(np.argsort(rows.f))
    own = rng.integers(len(rows), size=TAUGHT_ROWS)
    # The edges of a shape depend on the frequency, so it comes from a row nearby.
    shapes = rows.B[(own + rng.normal(0, 0.05 * len(rows), TAUGHT_ROWS)).astype(int).clip(0, len(rows) - 1)]
    swing, f = (
        (each[own] * rng.lognormal(0, 0.1, TAUGHT_ROWS)).clip(each.min(), each.max())
        for each in (np.ptp(rows.B, axis=1), rows.f)
    )
    B, T = shapes * (swing / np.ptp(shapes, axis=1))[:, None], rng.permutation(rows.T_degC[own])
    # The measurements differ between B and −B, and the cell is odd.
    P = np.sqrt(np.prod([core_loss(material, side * B, f, T) for side in (1, -1)], axis=0))
    taught = replace(rows.rows(own), B=B, f=f, T_degC=T, P=P)
    fastest = [np.abs(np.diff(each.B)).max(axis=1) * each.f for each in (taught, rows)]
    return taught.rows(fastest[0] <= fastest[1].max())


def _build_ferrite(shared: DynamicCell, measurements: Measurements, path: Path, effort: float) -> None:
    training, test = measurements.split()
    fitted = specialise(shared, training, effort)
    notes = [*fitted.notes, "Measured on one ring core. Eddy currents make the loss of larger cores higher."]
    export_onnx(fitted.model, path)
    rows = training.periods[0]
    if p95(predict_loss(path, rows), rows.P) > GOOD_ENOUGH:
        biased = (each.rows(np.arange(0, len(each), -(-len(each) // BIASED_ROWS))) for each in training.periods[1:])
        taught = replace(training, periods=(rows, _taught_rows(path.stem, rows), *biased))
        export_onnx(specialise(fitted.model, taught, 1.5 * effort).model, path)
        notes.append(f"Between the measured rows it also learnt from loss:{path.stem}, which saw the same rows.")
    errors = {
        f"p95 of the loss, test rows{' with bias' * bool(rows.H_dc.any())}": p95(predict_loss(path, rows), rows.P)
        for rows in test.periods
    }
    for known in PRIMED_ON if test.curves else ():
        errors[f"RMS error of H, test transients primed on {known} samples"] = transient_error(path, test.curves, known)
    assert training.datasheet
    for name, miss in datasheet_errors(path, training.datasheet).items():
        errors[f"worst miss of the datasheet's {name} (fitted)"] = miss
    credit = CREDIT + TRANSIENT_CREDIT * bool(training.curves)
    write_card(path, Card(path.stem, training.describe(), credit, errors, notes))


def _build_steel(steel: Steel, path: Path, effort: float) -> None:
    # From an untrained network it takes more steps than a user's fit.
    fitted = fit_from(untrained(), "a viscosity that ignores it", steel.train, FitOptions(effort=2 * effort))
    export_onnx(fitted.model, path)
    errors = {"p95 of the second stack's loss from 0.3 T": steel_error(path, steel.test)}
    notes = [*fitted.notes, *steel.notes, "Only sines were measured."]
    write_card(path, Card(path.stem, steel.data, steel.credit, errors, notes))
