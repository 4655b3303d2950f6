"""The energy-based hysteresis model: pseudo-particles held by dry friction, scalar and vector.

This is Bergqvist's model, identified as in Museljic et al., "Employing automatic differentiation and neural networks
for parameter identification of an energy based hysteresis model" (2023). Each particle keeps its reversible field hᵢ
within its pinning field χᵢ of H. With its share ωᵢ of the saturation polarisation,

    hᵢ ← clamp(hᵢ, H − χᵢ, H + χᵢ)
    Jᵢ = ωᵢ·sign(hᵢ)·Q/(1 + Q)        Q = Σₖ (|hᵢ|/aᵢₖ)^k,  k = 1, 2, 4, 8
    B  = µ0·H + Σ Jᵢ                  loss = Σ χᵢ·|ΔJᵢ|

A model of other quantities learns a line in place of µ0·H. Where the data ask for it, the particles see H + α·J − H₀.
The mean field α lets inner loops be steeper than the major loop, as in square materials. The centre H₀ follows a loop
that is off centre, and the vector form leaves it out.

The method `particles` fits every χ, ω and a by Levenberg–Marquardt, and is the one for measurements. `swarm` and
`neural` fit a density of χ and one shared curve, to the samples only. Loss tables are extrapolated to 0 Hz by
W = W₀ + c₁·f + c₂·√f. Inner loops that were not measured follow `prior`, and saturation stays under that of the
material's class (`hystfmu.training.saturation`). A penalty on the roughness of dB/dH keeps any one particle from
adding a spike to it.
"""

from hystfmu.training.families.energy.cell import EnergyCell
from hystfmu.training.families.energy.fitting import SETTINGS, fit
from hystfmu.training.family import Family

FAMILY = Family("Energy-based hysteresis model: rate-independent, scalar and vector", EnergyCell, fit, SETTINGS)

__all__ = ["FAMILY", "EnergyCell"]
