"""What the networks see of a period: means over it, so that neither its start nor its sampling matters.

A summary has one row for each operating point. Its columns are named below.
"""

import math

import torch
from torch import Tensor

SAMPLES = 128

# log(f·path/(4·peak)), which is log f unless there are minor loops; log peak; the temperature.
FREQUENCY, PEAK, TEMPERATURE = 0, 1, 2
# log mean |dB/dt|^1.5 and log mean |dB/dt|², each less what a constant |dB/dt| would give.
RATES, MEAN_SQUARE_RATE = slice(3, 5), 4
SHAPE = slice(3, 27)
# The peak of B over its RMS.
FORM = 5
# The first columns do not change if time runs backwards. The others show droop and lag, which only records have.
TIMELESS = 20
INPUTS = 27
# POLARITY is near +1 if B rises faster than it falls, and near −1 the other way round. Only it is odd in B.
POLARITY, BIAS = 27, 28

# The shape is read from a Gaussian band of harmonics, in which resampling changes little.
_HARMONICS, _BAND = 16, 5.0
# What smoothing takes off the RMS slope of a 10% pulse, with a margin. More than this is ripple.
_USUAL_SHARPNESS = 1.1
# Corners that were given on 64 samples ring once they are resampled, which lengthens the path by up to this share.
_RINGING = 0.2
_TINY = 1e-12


class Features(torch.nn.Module):
    analysis: Tensor
    synthesis: Tensor

    def __init__(self) -> None:
        super().__init__()
        k = torch.arange(1.0, _HARMONICS + 1)[:, None]
        # Equal angles give equal entries, which lets an FMU's archive pack the tables.
        angle = 2 * math.pi / SAMPLES * (k.double() * torch.arange(SAMPLES) % SAMPLES)
        cos, sin = (each.round(decimals=12).float() for each in (torch.cos(angle), torch.sin(angle)))
        gain = 2 / SAMPLES * torch.exp(-0.5 * (k / _BAND) ** 2)
        self.register_buffer("analysis", torch.cat([gain * cos, gain * sin]).T.contiguous(), persistent=False)
        wave, slope = torch.cat([cos, sin]), torch.cat([-k * sin, k * cos])
        self.register_buffer("synthesis", torch.cat([wave, slope], 1), persistent=False)

    def forward(self, B: Tensor, f: Tensor, T_degC: Tensor, H_dc: Tensor) -> Tensor:
        """The summary, in float32, of (rows, SAMPLES) of B and (rows,) of the rest."""
        B = B - B[:, :1]  # so that a constant gives exactly zero
        B = B - _mean(B)
        rms = torch.sqrt(_mean(B * B) + 1e-300)
        b = (B * (1 / rms)).float()
        peak, path, rates = _size(b)
        band = b @ self.analysis @ self.synthesis
        shape = _shape(band[:, :SAMPLES], band[:, SAMPLES:])
        size = [torch.log(f[:, None] * (path / (4 * peak))).float(), torch.log(rms * peak).float()]
        return torch.cat([*size, T_degC[:, None].float(), *rates, *shape, H_dc[:, None].float()], 1)


def edge(B: Tensor) -> Tensor:
    """The largest share of its swing that B covers in a sixteenth of the period. A duty of 10% gives 0.625."""
    return (_later(B, SAMPLES // 16) - B).abs().amax(1) / swing(B)


def minor_path(B: Tensor) -> Tensor:
    """The share by which minor loops lengthen the path of B. Some ringing of a few samples does not count."""
    pairs = B + _later(B)
    whole, smoothed = ((_later(x) - x).abs().sum(1) / (2 * swing(x)) - 1 for x in (B, pairs + _later(pairs, 2)))
    return torch.maximum(smoothed, whole - _RINGING)


def swing(B: Tensor) -> Tensor:
    return B.amax(1) - B.amin(1) + 1e-300


def _mean(x: Tensor) -> Tensor:
    return x.mean(1, keepdim=True)


def _later(x: Tensor, samples: int = 1) -> Tensor:
    return torch.cat([x[:, samples:], x[:, :samples]], 1)


def _rms(x: Tensor) -> Tensor:
    return torch.sqrt(_mean(x * x) + _TINY)


def _soft_peak(b: Tensor) -> Tensor:
    """Grows with the swing of b, whose RMS is 1, and unlike a maximum does not depend on where the samples fall."""
    rise = torch.exp(6 * b)
    return (torch.log(_mean(rise)) + torch.log(_mean(1 / rise))) / 12 + 0.325


def _size(raw: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The peak, the path's length and the `RATES`, from nearly all harmonics, since ripple dissipates too."""
    b = raw
    for _ in range(6):
        b = 0.5 * (b + _later(b))
    step = _later(b) - b
    rms = _rms(step)
    d = step * (1 / rms)
    speed = torch.sqrt(d * d + 0.02)
    ripple = torch.clamp(_rms(_later(raw) - raw) / (_USUAL_SHARPNESS * rms), min=1)
    mean = _mean(speed)
    rates = [torch.log(_mean(speed * torch.sqrt(speed))) - 1.5 * torch.log(mean), -2 * torch.log(mean)]
    return _soft_peak(b * (1 / _rms(b))), SAMPLES * rms * mean * ripple, rates


def _shape(wave: Tensor, slope: Tensor) -> list[Tensor]:
    """Joint moments of the flux b and its slope d, both scaled to an RMS of 1, and last the polarity."""
    b, d = wave * (1 / _rms(wave)), slope * (1 / _rms(slope))
    b2, d2 = b * b, d * d
    speed = torch.sqrt(d2 + 0.01)
    push, direction = d * speed, d / torch.sqrt(d2 + 0.1)
    skew, cubic = _mean(push), _mean(d2 * d)
    timeless = [
        _soft_peak(b),
        torch.log(_rms(slope) / _rms(wave)),
        _mean(speed),
        torch.log(_mean(d2 * d2) + _TINY),
        _mean(torch.log(d2 + 0.05)),
        _mean(1 / (1 + 8 * d2)),
        _mean(b2 * b2),
        _mean(b2 * d2),
        _mean(b2 * speed),
        torch.log(_mean(b2 * d2 * d2) + _TINY),
        torch.sqrt(cubic * cubic + 0.01),
        torch.sqrt(skew * skew + 0.01),
        _mean(direction) * _mean(direction),
        skew * cubic,
        skew * _mean(b2 * push),
    ]
    lags = [_mean(b * push), _mean(b * d * d2), _mean(b * direction), _mean(b * b2 * push)]
    droops = [skew * _mean(b * b2), skew * _mean(b * d2), skew * _mean(b * speed)]
    return [*timeless, *lags, *droops, torch.tanh(6 * skew)]
