"""Networks for the tests, and a check of their laws that shares no code with the solver."""

import numpy as np
from conftest import ROOT

from hystfmu.program.layout import SPARED_TRIALS
from hystfmu.program.subdivision import MAX_TRIALS
from hystfmu.spec import MU0

EXAMPLES = ROOT / "examples" / "networks"


def with_whole_steps(core):
    """A twin that cuts no step into pieces, so that each is one straight move of every limb."""
    twin = core.twin()
    twin._engine.u[twin.layout[SPARED_TRIALS].offset] = MAX_TRIALS - 1
    return twin


def random_network(seed, materials, nodes=3, extra=3):
    """A ring of limbs, with further limbs, ideal gaps and leakage paths across it, and windings of both drives."""
    random = np.random.default_rng(seed)

    def size(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    def limb(pair):
        material = str(random.choice(materials))
        return {"nodes": pair, "material": material, "area": size(2e-5, 2e-3), "length": size(0.03, 0.5)}

    table = {
        "limb": [limb([k, (k + 1) % nodes][:: random.choice([1, -1])]) for k in range(nodes)],
        "gap": [],
        "leakage": [],
    }
    for kind in random.choice(["limb", "gap", "leakage"], extra):
        pair = random.choice(nodes, 2, replace=False).tolist()
        gap = {"nodes": pair, "area": size(2e-5, 2e-3), "length": size(1e-6, 3e-3), "fringing": 0}
        table[kind].append(
            {"limb": limb(pair), "gap": gap, "leakage": {"nodes": pair, "permeance": size(1e-9, 1e-5)}}[kind]
        )
    table["winding"] = [
        {
            "limb": f"limb{random.integers(len(table['limb'])) + 1}",
            "turns": size(3, 300),
            "resistance": size(1e-2, 100),
            "leakage": size(1e-7, 1e-3) * int(random.integers(2)),
            "drive": str(random.choice(["v", "i"])),
        }
        for _ in range(random.integers(1, 5))
    ]
    return table


def random_steps(seed, table, steps):
    """Drives and steps over many decades: from rest and tiny reversals to jumps between deep saturations."""
    random = np.random.default_rng(seed)
    dt = 10 ** random.uniform(-9, -1, steps)
    swings = random.normal(size=(steps, len(table["winding"]))) * 10 ** random.uniform(-5, 0.5, (steps, 1))
    swings *= random.random((steps, 1)) < 0.9
    return swings * drive_sizes(table, dt[:, None], 3e4), dt


def drive_sizes(table, dt, H):
    """For each winding, the voltage that moves its limb by 1 T in `dt`, or the current that gives it this H."""
    limbs = [table["limb"][int(winding["limb"][4:]) - 1] for winding in table["winding"]]
    turns, by_voltage = np.array([[winding["turns"], winding["drive"] == "v"] for winding in table["winding"]]).T
    area, length = np.array([[limb["area"], limb["length"]] for limb in limbs]).T
    return np.where(by_voltage, turns * area / dt, H * length / turns)


def node_imbalance(table, trace):
    """The flux that is lost at any node over the largest flux, at each step, and how far the limbs' ampere-turns are
    from having potentials, over the largest of them. The air's fluxes come from those potentials."""
    limbs, air = table["limb"], table["gap"] + table["leakage"]
    nodes = 1 + max(node for limb in limbs for node in limb["nodes"])

    def incidence(branches):
        return np.array([np.eye(nodes)[a] - np.eye(nodes)[b] for a, b in (each["nodes"] for each in branches)]).reshape(
            -1, nodes
        )

    driven = np.zeros_like(trace.H)
    for winding, i in zip(table["winding"], trace.i.T, strict=True):
        driven[:, int(winding["limb"][4:]) - 1] += winding["turns"] * i
    taken = trace.H * [limb["length"] for limb in limbs]
    potentials = np.linalg.lstsq(incidence(limbs), (taken - driven).T)[0].T
    permeances = [each.get("permeance") or MU0 * each["area"] / each["length"] for each in air]
    fluxes = np.hstack([trace.B * [limb["area"] for limb in limbs], potentials @ incidence(air).T * permeances])
    lost = abs(fluxes @ incidence(limbs + air)).max(axis=1) / abs(fluxes).max()
    return lost, abs(potentials @ incidence(limbs).T - taken + driven).max(axis=1) / abs(taken).max()
