"""The sizes by which a solver judges a material's variables, and the constants of its regularisation."""

from hystfmu.circuit.network import Network
from hystfmu.fmu.modelica.functions import MaterialLaw
from hystfmu.fmu.symbolic.component import slowly_through

# Swings shorter than this share of the nominal B are forgotten.
SHORTEST_SWING = 1e-5
# The rate and its lags change the loss only a little, so a solver may hold them this much more loosely than B.
FADING_SLACK = 500.0
# The same for the speeds, which a network reads by their ratios, however small they are.
SPEED_SLACK = 150.0
# The same for the viscous loss of one swing.
ENERGY_SLACK = 100.0
# The rate's lag as a share of the model's typical period, and its least length in s.
RATE_LAG, SHORTEST_LAG = 1e-5, 3e-10
# The least field of the viscosity that stands in for that lag, at a typical rate, as a share of the nominal H.
LEAST_VISCOUS_FIELD = 1e-3
# The field of a rate-independent limb's viscosity at that rate, as shares of the nominal H and of the present one.
VISCOUS_TRACE, VISCOUS_SHARE = 1e-5, 1e-3
# The lag through which a solver watches a limb's rate, as a share of the typical period, and its least length in s.
WATCH_LAG, SHORTEST_WATCH_LAG = 1e-3, 1e-7
# It holds that rate to its tolerance times this share of a typical rate, or times all of it at the shortest lag.
WATCHED_SHARE = 0.1
# A leakage over the resistance across it, as a share of the typical period, and its least value in s.
LEAKAGE_LAG, SHORTEST_LEAKAGE_LAG = 1e-5, 7e-10
# A solver holds a leakage's voltage this much more loosely than its winding's, or by (RESOLVED_LAG/lag)² if more.
# So a step of 1 ps, which is the shortest of OpenModelica's CVode, keeps a tolerance of 1e-8 after a jump.
LEAKAGE_SLACK, RESOLVED_LAG = 10.0, 6e-9
# A current that would start more steeply than this, in A/s, grows from this many amperes.
STEEPEST_START, FIRST_CURRENT = 1e9, 0.01


def leakage_scales(network: Network) -> dict[str, str]:
    """In SI units, as text."""
    B = min((model.spec.nominal_B for model in network.materials.values()), default=1.0)
    lag = max(LEAKAGE_LAG * network.period, SHORTEST_LEAKAGE_LAG)
    values = {
        "rate": _typical_rate(B, network.period),
        "lag": lag,
        "slack": max(LEAKAGE_SLACK, (RESOLVED_LAG / lag) ** 2),
        "steepest_start": STEEPEST_START,
        "first_current": FIRST_CURRENT,
    }
    return {name: f"{value:.3g}" for name, value in values.items()}


def material_scales(law: MaterialLaw) -> dict[str, str | list[str]]:
    """In SI units, as text."""
    B, H, period = law.ports["B"].nominal, law.ports["H"].nominal, law.spec.period
    if law.spec.rate_dependent:  # a datasheet's nominal H lies deep in saturation
        H = min(H, 2 * slowly_through(law.filling, [0.5 * B])[0])
    rate, energy = _typical_rate(B, period), 0.05 * H * B
    watch_lag = max(WATCH_LAG * period, SHORTEST_WATCH_LAG)
    values = {
        "B": B,
        "H": 0.05 * H,
        "rate": rate,
        "energy": energy,
        "loose_rate": FADING_SLACK * rate,
        "loose_energy": ENERGY_SLACK * energy,
        "shortest_swing": SHORTEST_SWING * B,
        "per_rate_lag": 1 / max(RATE_LAG * period, SHORTEST_LAG),
        "watch_lag": watch_lag,
        "watched_rate": rate * max(WATCHED_SHARE, (SHORTEST_WATCH_LAG / watch_lag) ** 2),
        "viscous_trace": VISCOUS_TRACE * H,
        "viscous_share": VISCOUS_SHARE,
        "least_viscosity": LEAST_VISCOUS_FIELD * H / rate,
    }
    fading = [FADING_SLACK * nominal for nominal in law.lag_nominals]
    fading += [SPEED_SLACK * nominal for nominal in law.speed_nominals]
    texts = {name: f"{value:.3g}" for name, value in values.items()}
    return texts | {"loose_fading": [f"{unit:.3g}" for unit in fading]}


def _typical_rate(B: float, period: float) -> float:
    """About the peak dB/dt of a sine."""
    return 6 * B / period
