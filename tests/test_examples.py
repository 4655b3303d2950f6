"""The examples run, draw their plots, and agree with closed forms, their makers' figures and other tools."""

import runpy
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, needs
from scipy.integrate import solve_ivp

import hystfmu
from hystfmu.spec import MU0

# Steinmetz's k, α and β in SI units at 100 kHz, and the factor c₀ − c₁·T + c₂·T², as PyOpenMagnetics 1.7.35
# has them from the makers' datasheets.
MAKERS_LAWS = {
    "dynamic:3C90": (2.4779, 1.5344, 3.0339, (1.4882, 0.02243, 0.00011605)),
    "dynamic:3C95": (1.936, 1.4771, 2.8590, (1.2604, 0.012141, 6.8948e-5)),
    "dynamic:N87": (3.0336, 1.5224, 2.8879, (1.4928, 0.022453, 1.0966e-4)),
}
# (B in T, H in A/m) from a maker's table of M235-35A, a steel much like NO20. Beyond it the slope is µ0.
STEEL_CURVE = [(0, 0), (1, 91), (1.3, 235), (1.4, 520), (1.5, 1480), (1.66, 5e3), (1.79, 1e4), (1.93, 2e4), (2, 4e4)]


def run_example(name, folder):
    """The script's constants, and what its `main` returns."""
    script = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))
    results = script.main(folder / "plots")
    assert (folder / "plots" / f"{name}.png").stat().st_size > 10_000
    return script, results


def triangle_over_sine(duty, alpha):
    """iGSE's loss of a triangle, over that of a sine with the same peak and frequency."""
    angle = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    return (duty ** (1 - alpha) + (1 - duty) ** (1 - alpha)) / np.mean(np.abs(np.pi * np.cos(angle)) ** alpha)


@pytest.mark.slow  # the light form's fit takes 40 s, and serves no other test
def test_flyback(tmp_path):
    needs("ngspice")
    job, results = run_example("flyback", tmp_path)
    core, run, steady = results["core"], results["run"], results["steady"]

    # Faraday's law, and the conversion ratio of a flyback in continuous conduction.
    swing = job.V_IN * job.DUTY / (job.F * job.TURNS[0] * core.area)
    assert steady["B_swing"] == pytest.approx(swing, rel=0.005)
    ideal_output = job.V_IN * job.DUTY / (1 - job.DUTY) * job.TURNS[1] / job.TURNS[0]
    assert 0.94 * ideal_output < run["v_out"].mean() < ideal_output

    # The solved gap is near the textbook's, and gives the wanted slope of the current while the switch is on.
    assert core.gap == pytest.approx(MU0 * job.TURNS[0] ** 2 * core.area / job.INDUCTANCE, rel=0.03)
    on = np.abs((run["t"] - run["t"][0]) * job.F - 0.3) < 0.1
    assert job.V_IN / np.polyfit(run["t"][on], run["i1"][on], 1)[0] == pytest.approx(job.INDUCTANCE, rel=0.02)

    in_ngspice = np.trapezoid(run["P_loss"], run["t"]) / np.ptp(run["t"])
    assert in_ngspice == pytest.approx(results["swept_loss"], rel=0.1), "the light form's stated error"

    # iGSE on the maker's law knows no bias, and so gives less.
    k, alpha, beta, factor = MAKERS_LAWS[results["ferrite"]]
    sine = k * job.F**alpha * (swing / 2) ** beta * np.polynomial.polynomial.polyval(-steady["T_degC"], factor)
    assert 1 < steady["p_loss"] / (sine * triangle_over_sine(job.DUTY, alpha)) < 1.4
    assert steady["T_degC"] == pytest.approx(job.T_AMBIENT + job.R_THERMAL * steady["P_loss"], abs=0.01)


def test_pfc_choke(tmp_path):
    job, results = run_example("pfc_choke", tmp_path)
    (inductance, loss), (makers_inductance, makers_loss) = results["hystfmu"], results["maker's method"]
    switching = job.V_IN > 0.1 * job.V_MAINS_PEAK  # nearer to the mains' zero, the duty is at its limit
    by_igse = makers_loss * triangle_over_sine(job.V_IN / job.V_OUT, 1.541)
    assert inductance[switching] == pytest.approx(makers_inductance[switching], rel=0.035)
    assert loss.mean() == pytest.approx(makers_loss.mean(), rel=0.04)
    assert loss[switching] == pytest.approx(by_igse[switching], rel=0.06)


def inrush_without_hysteresis(job, times):
    """The three currents from SciPy's solver, with the maker's curve in place of a model."""
    network = tomllib.loads(job.NETWORK.read_text(encoding="utf-8"))
    area, length = (np.array([limb[key] for limb in network["limb"]]) for key in ("area", "length"))
    turns, resistance = (np.array([winding[key] for winding in network["winding"]]) for key in ("turns", "resistance"))
    curve = np.array([*STEEL_CURVE, np.add(STEEL_CURVE[-1], (1, 1 / MU0))])

    def currents(B):
        H = np.sign(B) * np.interp(np.abs(B), *curve.T)
        return (length * H + area @ B / network["leakage"][0]["permeance"]) / turns

    def rates(t, B):
        return (job.V_PEAK * np.sin(job.OMEGA * t + job.PHASES) - resistance * currents(B)) / (turns * area)

    solved = solve_ivp(rates, (0, times[-1]), job.REMANENCE, "LSODA", times, rtol=1e-6, atol=1e-8)
    return np.array([currents(B) for B in solved.y.T])


def test_three_limb_inrush(tmp_path):
    needs("omc")
    job, ((t, stepped), (t_solved, solved)) = run_example("three_limb_inrush", tmp_path)
    resampled = np.transpose([np.interp(t_solved, t, current) for current in stepped.T])
    reference = inrush_without_hysteresis(job, t)
    assert np.abs(solved - resampled).max() < 1e-4 * stepped.max()
    assert stepped.max() == pytest.approx(reference.max(), rel=0.05)
    assert np.abs(stepped).max(axis=0) == pytest.approx(np.abs(reference).max(axis=0), rel=0.12)


def test_transformer_inrush(tmp_path):
    needs("omc")
    job, (peaks_by_remanence, worst) = run_example("transformer_inrush", tmp_path)
    loaded = job.CORE | {"resistance": np.add(job.CORE["resistance"], [0, job.LOAD])}
    B_peak = job.V_PEAK / (2 * np.pi * job.F * job.CORE["turns"][0] * job.CORE["area"])
    phase = 2 * np.pi * (np.arange(8000) + 0.5) / 8000
    for B_start, peaks in peaks_by_remanence.items():
        core = hystfmu.load("energy:NO20", "v", **loaded, B_start=B_start)
        for angle, peak in zip(job.ANGLES, peaks, strict=True):
            core.reset()
            trace = core.run(np.outer(job.V_PEAK * np.sin(phase + np.radians(angle)), [1, 0]), 1 / job.F / 8000)
            assert peak == pytest.approx(np.abs(trace.i[:, 0]).max(), rel=3e-4)
        # The inrush is least where the steady flux equals the remanence.
        assert abs(job.ANGLES[peaks.argmin()] - np.degrees(np.arccos(-B_start / B_peak))) < 7.5, (
            "half a step of the angles"
        )
        assert peaks.min() < 0.02 * peaks.max()

    # Remanence adds to it, up to what the resistance allows.
    low, none, high = peaks_by_remanence.values()
    assert low[0] < none[0] < high[0] < job.V_PEAK / job.CORE["resistance"][0]
    assert high[0] == pytest.approx(40, rel=0.2)
    assert (high[0], none[0]) == pytest.approx((low[-1], none[-1]), rel=2e-5)

    by_period = [worst["i"][np.floor(worst["t"] * job.F) == period].max() for period in range(6)]
    assert (np.diff(by_period) < 0).all() and by_period[-1] < 0.05 * by_period[0], "it dies away"


def test_buck_converter(tmp_path):
    job, (light, heavy) = run_example("buck_converter", tmp_path)
    volt_seconds = job.V_IN * (1 - job.DUTY) * job.DUTY / job.F
    turns, area, gap = (job.CORE[name] for name in ("turns", "area", "gap"))
    gap_alone = volt_seconds / (MU0 * turns**2 * area / gap)
    assert gap_alone < light["ripple"] < 1.1 * gap_alone
    for at in (light, heavy):
        assert at["B_swing"] == pytest.approx(volt_seconds / (turns * area), rel=0.005)
        assert at["T_degC"] == pytest.approx(job.AMBIENT + job.THERMAL_RESISTANCE * at["loss"], abs=0.15)
    assert heavy["loss"] > light["loss"] > light["igse"], "a bias raises the loss"


def test_magnet_controller(tmp_path):
    _, errors = run_example("magnet_controller", tmp_path)
    assert errors["inverse"] < errors["curve"] / 3


def test_rotating_field(tmp_path):
    _, results = run_example("rotating_field", tmp_path)
    assert results["lost"] == pytest.approx(results["supplied"], rel=0.004)
    assert results["iterations"] < 4
