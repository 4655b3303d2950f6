"""A network's declaration: what it means, and what is wrong with a bad one."""

import copy
import math
import tomllib

import numpy as np
import pytest
from conftest import ROOT

from hystfmu import HystfmuError
from hystfmu.circuit.equations import Circuit
from hystfmu.circuit.reading import read_network
from hystfmu.spec import MU0

RELAY = ROOT / "examples/networks/relay.toml"


def relay(kind=None, **changes):
    """The example with changes to its first part of one kind. None removes a key."""
    table = tomllib.loads(RELAY.read_text())
    if kind:
        table[kind][0] = {key: value for key, value in (table[kind][0] | changes).items() if value is not None}
    return table


def test_a_file_and_a_dict_declare_the_same():
    from_file, from_dict = read_network(RELAY), read_network(relay())
    assert from_file.values == from_dict.values
    assert from_file.values["area"] == (5e-5, 4e-5)
    assert from_file.digest == from_dict.driven_by("i").with_values({"turns": [5]}).digest
    assert from_file.digest != read_network(relay("limb", material="energy:NO20")).digest


def test_any_loop_fluxes_balance_at_each_node():
    random = np.random.default_rng(0)
    for _ in range(50):
        pairs = [(k, (k + 1) % 6) for k in random.permutation(6)] + random.integers(6, size=(5, 2)).tolist()
        pairs = [list(pairs[k])[:: random.choice([1, -1])] for k in random.permutation(11)]
        limbs = [{"nodes": pair, "permeability": 100, "area": 1e-4, "length": 0.1} for pair in pairs]
        network = read_network({"limb": limbs, "winding": [{"limb": "limb1", "turns": 1, "drive": "i"}]})
        assert len(network.loops) == 11 - 6 + 1
        fluxes, balance = Circuit(network).branch_fluxes(random.normal(size=6)), np.zeros(6)
        np.add.at(balance, np.array(pairs), np.outer(fluxes, [-1, 1]))
        assert abs(balance).max() < 1e-14 < min(map(abs, fluxes))


def test_an_ideal_gap_has_the_textbook_reluctance_and_pull():
    circuit = Circuit(read_network(relay("gap", fringing=0)))
    assert circuit.reluctance(2) == pytest.approx(1e-3 / (MU0 * 8e-5), rel=1e-12)
    assert circuit.forces([0, 0, 4e-5, 0]) == pytest.approx([0.5**2 * 8e-5 / (2 * MU0)], rel=1e-12)
    assert Circuit(read_network(RELAY)).reluctance(2) < 0.8 * circuit.reluctance(2)


def with_more(table, kind, *changes):
    return table | {kind: table[kind] + [copy.deepcopy(table[kind][0]) | each for each in changes]}


ISLAND = {"name": "island", "nodes": ["far", "far"]}
BAD = [
    (relay("limb", nodes=["heal", "pole"]), "node 'heal' is loose: only limb 'core'.*spelling"),
    (with_more(relay(), "limb", ISLAND, {"name": "bridge", "nodes": ["far", "tip"]}), "'bridge'.*no way back: add"),
    (with_more(relay("gap", length=0), "gap", {"name": "b"}), "gap 'stroke' and gap 'b' has no reluctance.*length"),
    (relay("limb", length=0), "limb 'core': length.*no reluctance"),
    (relay("leakage", permeance=math.inf), "leakage 'leakage1': permeance.*no reluctance"),
    (relay("leakage", nodes=["tip", "tip"]), "loop by itself at node 'tip'"),
    (relay("limb", lenght=1), "limb 'core' has the unknown key 'lenght'. Did you mean length"),
    (relay() | {"windings": []}, "unknown key 'windings'. Did you mean winding"),
    (relay("limb", area=None), "limb 'core' lacks area"),
    (relay("limb", material=None), "limb 'core' needs either a material"),
    (relay("limb", material="energy:NO21"), "limb 'core': material: unknown model.*energy:NO20"),
    (relay("limb", material="loss:N87"), "limb 'core': loss:N87.*Take an energy"),
    (relay("gap", length=0.5), "gap 'stroke': length = 0.5 m is longer than its leg.*0.5 mm is 0.0005"),
    (relay("limb", area=50), "limb 'core': area = 50.*SI units: 50 mm² is 5e-05"),
    (relay("limb", area=0.5), "limb 'core': area = 0.5.*SI units"),
    (relay("gap", area=80), "gap 'stroke': area = 80.*SI units"),
    (relay("limb", length=40), "limb 'core': length = 40.*SI units: 40 mm is 0.04"),
    (relay("limb", length=12, area=5e-6), "limb 'core': length = 12.*SI units"),
    (relay("limb", length="40 mm"), "limb 'core': length must be a plain number"),
    (relay("limb", area=math.nan), "limb 'core': area must be finite"),
    (relay("limb", name="armature"), "limb 'armature' is declared 2 times"),
    (relay("limb", name="a\nb"), "limb 1: name must be one line"),
    (relay("limb", nodes="heel"), "nodes must be two names"),
    (relay("gap", moving="yes"), "moving must be true or false"),
    (relay("winding", limb="Core"), "winding 'coil': there is no limb 'Core'; choose from core, armature"),
    (relay("winding", drive="H"), "winding 'coil': drive must be"),
    (relay("winding", resistance=-1), "winding 'coil': resistance must be finite and not negative"),
    (with_more(relay("winding", resistance=0), "winding", {"name": "b"}), "give winding 'b' a resistance"),
    (relay() | {"winding": []}, r"at least one \[\[winding\]\]"),
    (relay() | {"limb": relay()["limb"][0]}, "double brackets"),
    (relay() | {"limb": [{}] * 10**5}, "may have 24 limbs"),
    (relay() | {"leakage": relay()["leakage"] * 16}, "may have 16 independent loops"),
]


@pytest.mark.parametrize(("table", "message"), BAD, ids=[message for _, message in BAD])
def test_an_error_names_the_place_and_the_cure(table, message):
    with pytest.raises(HystfmuError, match=message):
        read_network(table)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no such file"), (b"[[limb]\n", "line 1"), (b"\xff\xfe", "UTF-8"), (b"a=" + b"[" * 10**5, "TOML")],
    ids=["missing", "syntax", "encoding", "nesting"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    path = tmp_path / "bad.toml"
    if content:
        path.write_bytes(content)
    with pytest.raises(HystfmuError, match=f"bad.toml: .*{message}"):
        read_network(path)
