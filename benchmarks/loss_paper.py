"""The network of Wang et al. (2025), with its features and baselines, beside the shipped loss models.

    python benchmarks/loss_paper.py DATA [--plot FILE.png]

Needs the `bench` extra. All methods learn from the training rows of the 15 ferrites, and are scored on their test
rows; the paper used data of its own. It does not say whether it took logarithms. Here the loss, the frequency and
the amplitudes are logarithms for all three, which favours them on a relative measure.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import kurtosis, skew
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import print_table
from xgboost import XGBRegressor

from hystfmu import core_loss
from hystfmu.floats import Array
from hystfmu.training.data import Periods
from hystfmu.training.readers import read

NETWORK, FOREST, BOOSTING = "64-32-64 network", "random forest", "XGBoost"
PUBLISHED = {NETWORK: "94.55% (R² 0.9843)", FOREST: "79.26%", BOOSTING: "80.87%"}
# The paper's seven features in its order of importance. It keeps the first five.
FEATURES = ["turning points", "kurtosis", "skewness", "standard deviation", "amplitude", "mean", "spectral centre"]
KEPT = 5


def waveform_features(B: Array) -> Array:
    rising, spectrum = np.roll(B, -1, axis=1) > B, np.abs(np.fft.rfft(B))
    turns = np.sum(rising != np.roll(rising, 1, axis=1), axis=1)
    centre = spectrum @ np.arange(spectrum.shape[1]) / spectrum.sum(axis=1)
    sizes = np.log([B.std(axis=1), np.ptp(B, axis=1)])
    # The reader has taken the mean out. Its rounding error must not pass for a feature.
    return np.column_stack([turns, kurtosis(B, axis=1), skew(B, axis=1), *sizes, B.mean(axis=1).round(9), centre])


def table(sets: list[Periods]) -> tuple[Array, Array, Array]:
    """The waveform features; the peak, frequency, temperature and one-hot material; and the loss."""
    waves = np.concatenate([waveform_features(each.B) for each in sets])
    conditions = np.hstack([[np.log(each.B.max(axis=1)), np.log(each.f), each.T_degC] for each in sets]).T
    material = np.repeat(np.eye(len(sets)), [len(each) for each in sets], axis=0)
    return waves, np.hstack([conditions, material]), np.concatenate([each.P for each in sets])


def scores(P: Array, predicted: Array) -> list[str]:
    smape = np.mean(2 * np.abs(predicted - P) / (np.abs(predicted) + P))
    return [f"{r2_score(P, predicted):.4f}", f"{smape:.2%}", f"{np.mean(np.abs(predicted / P - 1) <= 0.1):.2%}"]


def plot(P: Array, predictions: dict[str, Array], path: Path) -> None:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    panels = figure.subplots(1, len(predictions), sharey=True)
    for axes, (name, predicted) in zip(panels, predictions.items(), strict=True):
        axes.axhspan(-10, 10, color="0.9")
        axes.semilogx(P, 100 * (predicted / P - 1), ",")
        axes.set(title=name, xlabel="measured loss (W/m³)", ylim=(-40, 40))
    panels[0].set_ylabel("error (%)")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    splits = {path.stem: read(path).split() for path in sorted((arguments.data / "ferrite_loss").glob("*.npz"))}
    train, test = ([pair[part].periods[0] for pair in splits.values()] for part in (0, 1))
    (waves, conditions, P), (test_waves, test_conditions, test_P) = table(train), table(test)

    ranker = RandomForestRegressor(50, max_samples=0.2, random_state=0).fit(waves, np.log(P))
    importance = ranker.feature_importances_
    print_table(
        ["feature", "importance", "published rank"],
        [[FEATURES[k], f"{importance[k]:.3f}", min(k, KEPT) + 1] for k in np.argsort(-importance)],
    )

    network = MLPRegressor(
        hidden_layer_sizes=(64, 32, 64), max_iter=300, early_stopping=True, n_iter_no_change=20, tol=0, random_state=0
    )
    methods = {
        NETWORK: TransformedTargetRegressor(make_pipeline(StandardScaler(), network), transformer=StandardScaler()),
        FOREST: RandomForestRegressor(100, random_state=0),
        BOOSTING: XGBRegressor(n_estimators=1000, learning_rate=0.1, n_jobs=1),
    }
    x, test_x = np.hstack([waves[:, :KEPT], conditions]), np.hstack([test_waves[:, :KEPT], test_conditions])
    predictions = {name: np.exp(method.fit(x, np.log(P)).predict(test_x)) for name, method in methods.items()}
    shipped = [core_loss(name, rows.B, rows.f, rows.T_degC) for name, rows in zip(splits, test, strict=True)]
    predictions["hystfmu"] = np.concatenate(shipped)
    print_table(
        ["method", "R²", "SMAPE", "within ±10%", "published"],
        [[name, *scores(test_P, predicted), PUBLISHED.get(name, "")] for name, predicted in predictions.items()],
    )
    if arguments.plot:
        plot(test_P, predictions, arguments.plot)


if __name__ == "__main__":
    main()
