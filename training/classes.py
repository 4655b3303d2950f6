"""The classes of magnetic material, and what each is like where the data are silent."""

from dataclasses import dataclass, replace

from hystfmu.errors import InputError
from hystfmu.shipped import name_key

# The most that each reaches, in T.
FERRITE, SILICON_STEEL, IRON, COBALT_IRON = 0.6, 2.05, 2.16, 2.45
USUAL_STEEL = 2.0


@dataclass(frozen=True)
class MaterialClass:
    """What is usual in a class. A fit starts from these values, and takes none from another class.

    Attributes:
        B_sat, H_sat: the saturation in T, and the field in A/m at which makers quote it.
        most_saturation: the polarisation that no member passes.
        saturation_exponent: the saturation goes as this power of the distance to the Curie point.
        coercivity: Hc over the field that the initial permeability would need to reach saturation.
        knee, knee_sharpness: the share of the saturation at which dH/dB has doubled, and how fast it rises there.
        frequency: of typical use, in Hz.
        law_band: the frequencies in Hz over which a loss law is followed, where it names none.
        law_floor: the amplitude in T and the loss in W/m³ from which it is followed.
        gate_frequency: under this, in Hz, the excess loss of a cycle fades.
        shares: of the loss at `frequency`: hysteresis, and then each power of the rate from ¼ to 2.
        amplitude_exponents: the powers of the amplitude with which hysteresis and excess loss rise.
        warped: the share of the hysteresis of a wide loop that lies at high flux density.
        bias_gain: under a bias of x times the saturation, the excess loss is 1 + bias_gain·x² times as large.
        loss_by_temperature: pairs of °C and the loss there over that at 25 °C.
        scatter: of the losses in a maker's table, as a share.
        resistivity: in Ω·m, of a class that is made in sheets.
    """

    name: str
    mu_initial: float
    B_sat: float
    H_sat: float
    most_saturation: float
    T_curie: float
    saturation_exponent: float
    coercivity: float
    knee: float
    knee_sharpness: float
    frequency: float
    law_band: tuple[float, float]
    law_floor: tuple[float, float]
    gate_frequency: float
    shares: tuple[float, ...]
    amplitude_exponents: tuple[float, float]
    warped: float = 0.0
    bias_gain: float = 0.0
    loss_by_temperature: tuple[tuple[float, float], ...] = ((25.0, 1.0),)
    scatter: float = 0.03
    resistivity: float | None = None


MNZN = MaterialClass(
    "MnZn ferrite",
    mu_initial=2300,
    B_sat=0.5,
    H_sat=1200,
    most_saturation=FERRITE + 0.1,
    T_curie=210,
    saturation_exponent=0.45,
    coercivity=0.08,
    knee=0.68,
    knee_sharpness=1.7,
    frequency=1e5,
    law_band=(25e3, 500e3),
    law_floor=(0.005, 1e4),
    gate_frequency=4e3,
    shares=(0.3, 0.32, 0.1, 0.08, 0.12, 0.06, 0.02),
    amplitude_exponents=(2.6, 2.5),
    warped=0.3,
    bias_gain=3.0,
    loss_by_temperature=((-40, 1.7), (25, 1.0), (60, 0.76), (80, 0.66), (100, 0.62), (110, 0.66)),
    scatter=0.02,
)
NIZN = replace(
    MNZN,
    name="NiZn ferrite",
    mu_initial=300,
    B_sat=0.35,
    H_sat=3000,
    T_curie=250,
    knee=0.55,
    frequency=1e6,
    law_band=(1e5, 5e6),
    law_floor=(0.002, 2e4),
    gate_frequency=2e4,
    shares=(0.6, 0.15, 0.1, 0.05, 0.07, 0.02, 0.01),
    amplitude_exponents=(2.5, 2.3),
    warped=0.0,
    bias_gain=0.0,
    loss_by_temperature=((25.0, 1.0),),
)
POWDER = MaterialClass(
    "powder",
    mu_initial=60,
    B_sat=1.3,
    H_sat=1e5,
    most_saturation=IRON,
    T_curie=500,
    saturation_exponent=0.15,
    coercivity=0.005,
    knee=0.4,
    knee_sharpness=1.6,
    frequency=1e5,
    law_band=(1e3, 1e6),
    law_floor=(0.003, 10.0),
    gate_frequency=100.0,
    shares=(0.3, 0.25, 0.2, 0.1, 0.15, 4e-3, 2e-4),
    amplitude_exponents=(2.1, 2.1),
)
NANOCRYSTALLINE = MaterialClass(
    "nanocrystalline tape",
    mu_initial=30000,
    B_sat=1.2,
    H_sat=200,
    most_saturation=1.85,
    T_curie=570,
    saturation_exponent=0.35,
    coercivity=0.03,
    knee=0.82,
    knee_sharpness=3.0,
    frequency=2e4,
    law_band=(1e3, 2e5),
    law_floor=(0.02, 100.0),
    gate_frequency=1e3,
    shares=(0.1, 0.05, 0.2, 0.25, 0.4, 1e-3, 1e-4),
    amplitude_exponents=(2.0, 1.9),
    # From a FINEMET-type ring, measured by R. Szewczyk.
    loss_by_temperature=((20, 1.01), (40, 0.96), (60, 0.8), (80, 0.69), (100, 0.6), (110, 0.56)),
    resistivity=1.15e-6,
)
AMORPHOUS = replace(
    NANOCRYSTALLINE,
    name="amorphous tape",
    mu_initial=10000,
    B_sat=1.56,
    T_curie=395,
    knee=0.7,
    frequency=5e3,
    law_band=(400.0, 1e5),
    law_floor=(0.05, 100.0),
    gate_frequency=200.0,
    shares=(0.2, 0.1, 0.4, 0.15, 0.15, 1e-3, 1e-4),
    amplitude_exponents=(1.8, 1.7),
    loss_by_temperature=((25.0, 1.0),),
    resistivity=1.3e-6,
)
NON_ORIENTED = MaterialClass(
    "non-oriented steel",
    mu_initial=1500,
    B_sat=USUAL_STEEL,
    H_sat=1e5,
    most_saturation=COBALT_IRON,
    T_curie=740,
    saturation_exponent=0.12,
    coercivity=0.04,
    knee=0.38,
    knee_sharpness=3.3,
    frequency=50.0,
    law_band=(50.0, 1e3),
    law_floor=(0.2, 100.0),
    gate_frequency=50.0,
    shares=(0.62, 0.02, 0.22, 0.02, 0.12, 1e-4, 1e-5),
    amplitude_exponents=(1.7, 1.6),
    warped=0.25,
    scatter=0.012,
    resistivity=0.48e-6,
)
GRAIN_ORIENTED = replace(
    NON_ORIENTED,
    name="grain-oriented steel",
    mu_initial=8000,
    knee=0.62,
    knee_sharpness=4.5,
    shares=(0.52, 0.02, 0.2, 0.02, 0.24, 1e-4, 1e-5),
    amplitude_exponents=(1.9, 1.8),
)
# Neither temperature nor bias acts on its loss.
UNKNOWN = replace(
    POWDER,
    name="",
    mu_initial=1000,
    B_sat=1.0,
    H_sat=2000,
    most_saturation=COBALT_IRON,
    T_curie=740,
    coercivity=0.05,
    knee=0.65,
    knee_sharpness=2.0,
    law_band=(1e4, 5e5),
    law_floor=(0.01, 1e3),
    shares=(0.4, 0.15, 0.15, 0.1, 0.19, 0.01, 1e-3),
    amplitude_exponents=(2.2, 2.2),
)
CLASSES = {
    "mnzn": MNZN,
    "nizn": NIZN,
    "powder": POWDER,
    "nanocrystalline": NANOCRYSTALLINE,
    "amorphous": AMORPHOUS,
    "non-oriented": NON_ORIENTED,
    "grain-oriented": GRAIN_ORIENTED,
}


def class_key(text: str) -> str:
    """The key of a class, from that or from its name."""
    for key, kind in CLASSES.items():
        if name_key(str(text)) in (name_key(key), name_key(kind.name)):
            return key
    raise InputError(f"--class is one of {', '.join(CLASSES)}, and not {text!r}")
