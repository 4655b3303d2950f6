"""The shipped loss models: one pair of networks trained on all ferrites, and written once for each."""

from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from hystfmu.export import export_onnx
from hystfmu.loss import core_loss
from hystfmu.modelfile import write_card
from hystfmu.spec import Card
from hystfmu.training.data import Measurements, Periods
from hystfmu.training.families.loss.fitting import permeability_at_room
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.families.loss.pretraining import pretrain
from hystfmu.training.families.loss.rows import gather, ranges_of
from hystfmu.training.families.loss.shapes import idealised
from hystfmu.training.family import FitOptions
from hystfmu.training.readers import read

CREDIT = (
    "MagNet (Serrano et al. and Li et al., IEEE Trans. Power Electronics, 2023), MIT licence; the unbiased periods as "
    "resampled by the University of Bristol's MagNet Challenge team. Permeability: the maker's datasheet, as "
    "collected in PyOpenMagnetics, MIT licence."
)


def build(data: Path, out: Path, executor: Executor, effort: float = 1.0) -> None:
    materials = ferrites(data)
    shared = executor.submit(train, [each.split()[0] for each in materials.values()], effort).result()
    (out / "loss").mkdir(parents=True, exist_ok=True)
    jobs = [
        executor.submit(_write, shared, index, measurements, out / "loss" / f"{name}.onnx")
        for index, (name, measurements) in enumerate(materials.items())
    ]
    for job in jobs:
        job.result()


def ferrites(data: Path) -> dict[str, Measurements]:
    """Each ferrite's datasheet, its rows without bias, and then its rows with bias if there are any."""
    found = {}
    for path in sorted((data / "ferrite_loss").glob("*.npz")):
        datasheet = read(data / "ferrite_datasheet.csv", material=path.stem)
        found[path.stem] = read(path, *(data / "ferrite_bias").glob(path.name)) + datasheet
    return found


def train(materials: list[Measurements], effort: float) -> LossModel:
    permeabilities = [permeability_at_room(each.datasheet) for each in materials if each.datasheet]
    return pretrain(gather([each.periods for each in materials], seed=0), permeabilities, FitOptions(effort=effort))


def p95(predicted: np.ndarray | np.float64, reference: np.ndarray | np.float64) -> float:
    return float(np.quantile(np.abs(predicted / reference - 1), 0.95))


def _write(shared: LossModel, index: int, measurements: Measurements, path: Path) -> None:
    training, test = measurements.split()
    export_onnx(shared.only(index, ranges_of(training.periods)).compact(), path)

    def loss(rows: Periods, B: np.ndarray) -> np.ndarray | np.float64:
        return core_loss(path, B, rows.f, rows.T_degC, rows.H_dc)

    plain, *biased = test.periods
    errors = {
        "p95 of the loss, test rows": p95(loss(plain, plain.B), plain.P),
        "p95 of the loss, test rows redrawn as ideal waveforms": p95(loss(plain, idealised(plain.B)), plain.P),
    }
    notes = [
        "Measured on one ring core with sines, triangles and trapezoids of 10 to 90% duty. Other waveforms follow "
        "from loss separation, and high frequency with high flux density lies beyond the measurements.",
        "Like the measurements, the model gives B and -B different losses without bias if B rises and falls at "
        f"different rates: the p95 of the difference is {p95(loss(plain, -plain.B), loss(plain, plain.B)):.1%}.",
    ]
    if biased:
        errors["p95 of the loss, test rows with bias"] = p95(loss(biased[0], biased[0].B), biased[0].P)
    else:
        notes.append(
            "Bias is unmeasured. Its effect is the trend that the ferrites with biased rows share, scaled by the "
            "datasheet's permeability: an estimate only."
        )
    write_card(path, Card(path.stem, training.describe(), CREDIT, errors, notes))
