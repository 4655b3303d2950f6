"""The fully connected core-loss predictor for one period of B.

It follows Wang et al., "Deep Learning-Based Magnetic Core Loss Prediction Using a Fully Connected Neural Network"
(2025). B is resampled to 128 points. With its peak B̂ and the mean ⟨·⟩ over the period,

    log P = log Σⱼ kⱼ·⟨|dB/dt|^αⱼ⟩·B̂^(βⱼ − αⱼ)     α = 1, 1.5, 2: hysteresis, excess and eddy-current loss
            + e(x) + s·o(x)                         the first network
            + a(f, B̂, T)·log(1 + h²/c²)             a trend with bias that all ferrites share
            + (√(h² + 1/16) − 1/4)·e′ + h·s·o′      the second network, of x and |h|, where bias was measured

x holds f, B̂, the temperature, and moments of B and dB/dt. s is near +1 if B rises faster than it falls, and near −1
the other way round. h is µ0·µi·H_dc / 0.1 T. All ferrites share both networks, and each has a few numbers of its own.
The networks are asked only at the measured temperatures, and log P is interpolated between those.
Beyond them it follows the trend of the material's `dynamic` cell, which every fit trains too (`warming`).

Past the data, the answer blends into the cell's. The cell alone answers from twice beyond the measured frequency, 1.35
times beyond the amplitude, at most 60 K beyond the temperature and about 8 A/m beyond the bias, and for minor loops of
12% of the path or a duty of 7%.

Training also shows each recorded waveform redrawn with straight lines. Without that, a network reads the loss from
the test rig's droop, and errs several times more on a simulator's waveforms. Where no row is near, the cell guides the
networks (`guidance`).
"""

from hystfmu.training.families.loss.fitting import PRIOR, fit
from hystfmu.training.families.loss.model import LossModel
from hystfmu.training.family import Family

FAMILY = Family(
    summary="Mean core loss from one period of B, with temperature and DC bias",
    model=LossModel,
    fit=fit,
    settings=(PRIOR,),
    rules=(8, 9, 10),
)
