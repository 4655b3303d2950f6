"""Seeded circuits and solver settings in OpenModelica and ngspice: no stall, no failure and no wrong answer.

The judge is the runtime: each limb's simulated B is replayed through it, and each winding must keep Faraday's law.
With `-m slow`, HYSTFMU_SWEEP=300 runs that many circuits in each simulator, in place of the quick part.
"""

import os
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from simulators import Bench

import hystfmu
from hystfmu.spec import MU0


class Material(NamedTuple):
    """With a typical frequency, its knee in T, its rough permeability, and a core with its turns."""

    f: float
    knee: float
    mu: float
    core: dict
    turns: float


MAINS, SWITCHING = ({"area": 1e-3, "length": 0.3}, 200.0), ({"area": 80e-6, "length": 0.08}, 10.0)
MATERIALS = {
    "energy:NO20": Material(50.0, 1.4, 2000, *MAINS),
    "dynamic:N87": Material(1e5, 0.3, 2000, *SWITCHING),
    "energy:M330-50A": Material(50.0, 1.4, 2000, *MAINS),
    "dynamic:N30": Material(1e5, 0.25, 4000, *SWITCHING),
    "dynamic:NO20": Material(200.0, 1.4, 2000, *MAINS),
    "dynamic:N97": Material(1e5, 0.3, 2000, *SWITCHING),
    "dynamic:K1": Material(1e6, 0.2, 80, *SWITCHING),
    "dynamic:KoolMu60": Material(1e5, 0.5, 60, *SWITCHING),
    "dynamic:FT-3M": Material(2e4, 0.9, 5e4, *SWITCHING),
    "dynamic:Metglas2605SA1": Material(5e3, 1.1, 1e4, *SWITCHING),
    "dynamic:M235-35A": Material(100.0, 1.4, 2000, *MAINS),
}
BRIDGE = "Capacitor plus 0 C\nResistor plus 0 R\n"
CIRCUITS = {
    "inductor": "core a 0\nSine s 0 V f angle\nResistor s a r",
    "square": "core a 0\nSquare s 0 V f\nResistor s a r",
    "open winding": "core a 0 b 0 c 0\nSine s 0 V f angle\nResistor s a r\nResistor b 0 R",
    "rectifier": f"core a 0 b c\nSine s 0 V f angle\nResistor s a r\n{BRIDGE}"
    + "".join(f"Diode {node} plus R\nDiode 0 {node} R\n" for node in "bc"),
    "half wave": "core a 0 b 0\nSquare s 0 V f\nResistor s a r\nDiode b o R\nCapacitor o 0 C\nResistor o 0 R",
    "current transformer": "core a 0 b 0\nCurrent a 0 I f\nDiode b o R\nResistor o 0 R\nResistor b 0 reset",
    "three limbs": f"core a n b n c n d m e m g m\n{BRIDGE}"
    + "".join(f"Sine {node} 0 V f {-2.094395102 * k}\n" for k, node in enumerate("abc"))
    + "".join(f"Diode {node} plus R\nDiode 0 {node} R\n" for node in "deg"),
}
# Each pair is a build in OpenModelica. So the first two materials are in every circuit, and the others in three.
PAIRS = [
    (material, circuit)
    for m, material in enumerate(MATERIALS)
    for c, circuit in enumerate(CIRCUITS)
    if m < 2 or (c - m) % len(CIRCUITS) in (0, 2, 4)
]
# Picosecond modes under CVode, a current that starts at 300 A/ns, and a voltage of a few mT under a loose tolerance.
HARD = [50, 214, 93, 134, 191, 273, 106]
QUICK = {"modelica": [6, 47, 13, 54, 136, 120, *HARD], "spice": [3, 10, 11, 12, 13, 37, 92, 94, 183, 213, 217, 258]}
# The shares by which the peak of H and the loss may miss. The light form is a fit, and these are first cycles of any
# shape, many of them far beyond the data. docs/accuracy.md gives its errors inside them.
MODELICA, SPICE, LIGHT = (0.005, 0.02), (0.03, 0.05), (0.05, 0.25)
COUNT = int(os.environ.get("HYSTFMU_SWEEP", 0))


@cache
def bench(circuit, material):
    _, _, mu, core, turns = MATERIALS[material]
    if circuit != "three limbs":
        windings = CIRCUITS[circuit].split("\n")[0].count(" ") // 2
        return Bench(material, CIRCUITS[circuit], **core, turns=[turns] * windings if windings > 1 else turns)
    leakage = 1e-3 * mu * MU0 * turns**2 * core["area"] / core["length"]
    network = {
        "limb": [{"name": name, "nodes": ["low", "high"], "material": material, **core} for name in "ABC"],
        "leakage": [{"nodes": ["high", "low"], "permeance": 20 * leakage / turns**2}],
        "winding": [{"limb": name, "turns": turns, "leakage": leakage, "drive": "v"} for name in "ABCABC"],
    }
    return Bench(network, CIRCUITS[circuit], limbs=3)


class Case:
    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)

        def spread(low, high):
            return float(np.exp(random.uniform(np.log(low), np.log(high))))

        self.material, circuit = PAIRS[seed % len(PAIRS)]
        self.bench = bench(circuit, self.material)
        typical, knee, mu, self.core, turns = MATERIALS[self.material]
        f, count = typical * spread(0.5, 4), self.bench.windings
        # Up to twice the knee, and twice that again where the source starts at its zero.
        level = spread(0.03, 2) * knee
        gap = float(random.choice([0, 1e-4, 3e-3])) * self.core["length"] if count < 3 else 0.0
        L = MU0 * turns**2 * self.core["area"] / (self.core["length"] / mu + gap)
        Z = 2 * np.pi * f * L
        V, R = 2 * np.pi * f * turns * self.core["area"] * level, Z * spread(0.01, 3)
        known = {
            "f": f,
            "V": V,
            "I": V / R + V / Z,
            "angle": random.uniform(0, np.pi),
            "r": Z * spread(1e-4, 0.1),
            "R": R,
        }
        known |= {"C": spread(0.3, 10) / (f * R), "reset": R * spread(10, 300)}
        self.settings = {key: value for key, value in known.items() if key in CIRCUITS[circuit].split()}
        self.turns, self.resistance = np.full(count, turns), Z * np.array([spread(1e-4, 1e-2) for _ in range(count)])
        self.parameters = {"resistance": self.resistance if count > 1 else self.resistance[0]}
        self.T_degC, self.B_start = float(random.choice([25, 60, 90])), 0.0
        self.parameters["T_degC"] = self.T_degC
        self.leakage = np.zeros(count)
        if self.bench.limbs:
            self.leakage += self.bench.source["winding"][0]["leakage"]
        else:
            self.parameters["gap"] = gap
            if count > 1:
                self.leakage = self.parameters["leakage"] = np.full(count, L * spread(1e-5, 1e-2))
        self.stop = 2 / f

    def judge(self, result, peak_share, loss_share):
        dt = np.diff(result.t, prepend=0)
        # Over the picoseconds between two events, a difference of B says nothing of its rate.
        kept = np.append(np.diff(result.t) > 1e-5 * self.stop, True) & (result.t > 0)
        for k in range(result.B.shape[1]):
            core = hystfmu.load(self.material, "B", T_degC=self.T_degC, warn=False)
            # Past the knee a little B is a lot of H, so there the peak is judged by the B that it means.
            low, high = core.run(np.abs(result.B[:, k]).max() * np.array([0.995, 1.005]), 10.0, outputs=["H"]).H
            core.reset()
            trace = core.run(result.B[kept, k], np.diff(result.t[kept], prepend=0), outputs=["H", "w_loss"])
            peak, expected = np.abs(result.H[:, k]).max(), np.abs(trace.H).max()
            print(f"errors {peak / expected - 1:+.1%} {result.w_loss[-1, k] / trace.w_loss[-1] - 1:+.1%}")
            assert peak == pytest.approx(expected, rel=peak_share, abs=high - low)
            assert result.w_loss[-1, k] == pytest.approx(trace.w_loss[-1], rel=loss_share)
        limbs = np.arange(self.bench.windings) % result.B.shape[1]
        psi = self.turns * self.core["area"] * result.B[:, limbs] + self.leakage * result.i
        emf = result.v - self.resistance * result.i
        swept = np.cumsum(dt[1:, None] * (emf[1:] + emf[:-1]) / 2, axis=0)
        assert np.abs(psi[1:] - psi[0] - swept).max() < 0.05 * np.ptp(psi)  # spikes fall between samples


@pytest.mark.parametrize("seed", range(COUNT) if COUNT else QUICK["modelica"])
@pytest.mark.slow
def test_openmodelica(seed):
    case = Case(seed)
    solver, tolerance = case.random.choice(["dassl", "dassl", "ida", "cvode"]), case.random.choice([1e-5, 1e-6, 1e-8])
    flags = f"-s={solver}", f"-tolerance={tolerance}"
    print(case.material, flags, case.settings, case.parameters)
    steps = int(case.random.choice([2000, 4001]))
    case.judge(case.bench.modelica(case.stop, steps, case.settings, case.parameters, flags), *MODELICA)


@pytest.mark.parametrize("seed", range(COUNT) if COUNT else QUICK["spice"])
@pytest.mark.slow
def test_ngspice(seed):
    case = Case(seed)
    options = f"method={case.random.choice(['trap', 'gear'])} reltol={case.random.choice([1e-3, 1e-3, 1e-4])}"
    steps, start = int(case.random.choice([400, 600, 800])), case.random.choice(["", "uic"])
    # An operating point would short a source that does not start at zero through the winding.
    start = "uic" if "I" not in case.settings else start
    print(case.material, options, steps, start, case.settings, case.parameters)
    case.judge(
        case.bench.spice(case.stop, steps, case.settings, case.parameters, options, start),
        *(SPICE if "energy" in case.material else LIGHT),
    )
