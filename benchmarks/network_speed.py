"""A network's step, beside an inductor's on the same steel."""

from functools import partial
from pathlib import Path

import numpy as np
from timing import best_times, print_table

import hystfmu

EXAMPLES = Path(__file__).parent.parent / "examples" / "networks"
STEPS, DT = 20_000, 1e-4
ONE_LIMB = {
    "limb": [{"name": "A", "nodes": [0, 0], "material": "energy:NO20", "area": 1e-3, "length": 0.4}],
    "winding": [{"limb": "A", "turns": 700, "resistance": 4.0, "drive": "v"}],
}
LEAKY = ONE_LIMB | {
    "limb": [ONE_LIMB["limb"][0] | {"nodes": [0, 1]}],
    "gap": [{"name": "joint", "nodes": [1, 0], "length": 1e-5, "area": 1e-3}],
    "leakage": [{"name": "air", "nodes": [1, 0], "permeance": 1e-8}],
}
MIXED = ONE_LIMB | {"winding": [*ONE_LIMB["winding"], {"limb": "A", "turns": 70, "drive": "i"}]}


def step_through(core: hystfmu.Core, rows: list) -> None:
    step = core.step
    for row in rows:
        step(row, DT)


def main() -> None:
    angle = 2 * np.pi * (np.arange(STEPS)[:, None] + 0.5) / 200
    volts = 280 * np.cos(angle - 2 * np.pi * np.arange(3) / 3)
    coil = hystfmu.load("energy:NO20", "v", turns=700, area=1e-3, length=0.4, resistance=4.0, warn=False)
    cases = {
        "`load(model, drive='v', ...)`": (coil, volts[:, 0]),
        "a network of one limb": (hystfmu.load(ONE_LIMB, warn=False), volts[:, 0]),
        "one limb, a gap and a leakage path": (hystfmu.load(LEAKY, warn=False), volts[:, 0]),
        "one limb under `v` and `i`": (hystfmu.load(MIXED, warn=False), volts[:, :2] * [1, 1e-3]),
        "three limbs": (hystfmu.load(EXAMPLES / "three_limbs.toml", warn=False), volts),
    }
    runs = best_times({name: partial(core.run, v, DT, outputs=["i"]) for name, (core, v) in cases.items()}, 40)
    steps = best_times({name: partial(step_through, core, v.tolist()) for name, (core, v) in cases.items()}, 40)
    first = next(iter(cases))
    rows = [
        [
            name,
            f"{1e9 * runs[name] / STEPS:.0f}",
            f"{runs[name] / runs[first]:.2f}",
            f"{steps[name] / steps[first]:.2f}",
        ]
        for name in cases
    ]
    print_table(["Component", "A step of `run`, ns", "`run` / inductor", "`step` / inductor"], rows)


if __name__ == "__main__":
    main()
