"""Drives that nobody measured but a simulator will try, and what the viscous field must do on them."""

import math

import torch
from numpy.polynomial.legendre import leggauss
from torch import Tensor

from hystfmu.spec import ROOM_DEGC
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import Coefficients
from hystfmu.training.families.dynamic.histories import Instants, history, moving_field, steady_stops
from hystfmu.training.families.dynamic.memory import LENGTHS, Recall
from hystfmu.training.rules import CYCLES as RULE_CYCLES

CYCLES, JUDGED, COARSE, FINER = 288, 96, 200, 4
# A biased cycle with a fifth harmonic, in the form of `_smooth_cycles`.
RIPPLED = (0.15, 0.33, 5.0, 0.375, 1.0)
WORST, TRIED = 1024, 256
SWEEPS, FINE_POINTS = 64, 6
# The distance between neighbouring triangles, as a share of each range, and by how much ln g may fall with the bias.
STRIDE, BIAS_FALL = 0.1, 0.03
WALKS, MOVES, WALKED = 512, 32, 384
# The factor by which g may differ from a triangle's, as a logarithm.
LEEWAY = 0.4
# When the rate grows by the first factor, g may grow with the second power of it.
FASTER, STEEPEST = 1.3, 1.2
# The share of its range by which H may differ. Against endlessly fine steps the difference is a third larger.
TOLERANCE = 0.0055


def _triangle_speeds(cell: DynamicCell, swing: Tensor, run: Tensor, rate: Tensor, rate_before: Tensor) -> Tensor:
    """About what is left of the speeds of a triangle's last sweep, once the next has made this run."""
    per_length = cell.memory.per_length[: len(LENGTHS)]
    at_reversal = rate_before * torch.tanh(swing * per_length).clamp(min=0.75)
    return cell.memory.settled(at_reversal / (1 + at_reversal * per_length * run / rate), swing)


def _sweeps(cell: DynamicCell, shares: Tensor, draws: Tensor) -> tuple[Recall, Tensor]:
    """Sweeps of triangles at these shares of their way, and their temperatures. The five `draws` lie in 0 to 1."""
    size, speed, duty, scaled_temperature, bias = draws
    swing, rate = 1.2 * cell.B_unit * 40**-size, cell.rate_unit * 10 ** (2 * speed - 1)
    T = cell.thermal.T_cold + scaled_temperature * (cell.thermal.T_hot - cell.thermal.T_cold)
    run = swing * shares
    speeds = _triangle_speeds(cell, swing, run, rate, rate * 4 ** (2 * duty - 1) ** 3)
    centre = cell.B_unit * cell.reach[2] * (2 * bias - 1)
    return Recall(run, rate.expand_as(run), run, centre.expand_as(run), swing.expand_as(run), speeds), T


class Walks:
    """Instants of irregular waveforms. At each, g should be about that of a triangle with the same rate and swing."""

    def __init__(self, cell: DynamicCell, cycles: Tensor, rng: torch.Generator) -> None:
        size, speed, side, pause, share = torch.rand(5, WALKS, MOVES, 1, generator=rng).to(cell.static.r)
        dB = (
            cell.B_unit
            * 10 ** (-1.2 * size - 1.2 * size[:, :1])
            * (side - 0.5).sign()
            * torch.where(pause < 0.1, 0.02, 1.0)
        )
        rate = cell.rate_unit * 10 ** (1.2 * speed + 1.6 * speed[:, :1] - 1.5) * torch.where(pause < 0.1, 0.02, 1.0)
        walked = history(cell, dB.cumsum(1), dB, dB.abs() / rate, from_rest=True).instants(cell, share).packed()
        self.instants = torch.cat([walked.flatten(0, 1), cycles.flatten(0, 1)[::3]])

    def excess(self, cell: DynamicCell, rng: torch.Generator) -> Tensor:
        drawn = torch.randint(len(self.instants), (WALKED,), generator=rng).to(self.instants.device)
        scaled_temperature, bias = torch.rand(2, WALKED, 1, generator=rng).to(self.instants)
        T = cell.thermal.T_cold + scaled_temperature * (cell.thermal.T_hot - cell.thermal.T_cold)
        odd = Instants.unpacked(self.instants[drawn]).recall
        odd = odd._replace(centre=cell.B_unit * cell.reach[2] * (2 * bias - 1) ** 3)
        pace = torch.maximum(odd.rate, odd.speeds[:, -1:]).clamp(min=1e-9)
        plain = odd._replace(rate=pace, speeds=_triangle_speeds(cell, odd.swing, odd.run, pace, pace))
        every = Recall(*map(torch.stack, zip(odd, plain, odd._replace(rate=FASTER * odd.rate), strict=True)))
        answer = cell.viscous(cell.viscous.rising(every)[0], cell.viscous.context(every, T))
        of_odd, of_plain, of_faster = answer.ungated.log()
        too_steep = ((of_faster - of_odd) / math.log(FASTER) - STEEPEST).relu()
        above = of_odd - of_plain.detach()
        below = -above - (pace / odd.rate.clamp(min=1e-9)).log()
        return (
            too_steep + (above - LEEWAY).relu().square() + 0.2 * (below - LEEWAY).relu().clamp(max=3).square()
        ).mean()


class Bends:
    """Three triangles in a row. The data lie on a coarse grid, and the loss should be smooth between its points.

    In half of the rows the bias alone grows, which should not lower the loss. The others go in any direction.
    """

    def __init__(self, cell: DynamicCell) -> None:
        self.shares = torch.tensor([0.2, 0.6, 0.95]).to(cell.static.r)[:, None]

    def excess(self, cell: DynamicCell, rng: torch.Generator) -> Tensor:
        middle, way = torch.rand(2, 5, 1, 2 * SWEEPS, 1, 1, generator=rng).to(self.shares)
        stride = STRIDE * (2 * way - 1)
        stride[:, :, :SWEEPS] = 0
        stride[-1, :, :SWEEPS] = STRIDE / 2
        rungs = torch.arange(-1, 2).to(middle)[:, None, None, None]
        recall, T = _sweeps(cell, self.shares, middle + rungs * stride)
        rising, gate = cell.viscous.rising(recall)
        log_g = (gate * cell.viscous(rising, cell.viscous.context(recall, T)).ungated).sum(-2).log()
        bias = recall.centre[:, :SWEEPS, 0].abs()
        fall = (-log_g[:, :SWEEPS].diff(dim=0) * bias.diff(dim=0).sign() - BIAS_FALL).relu()
        return 2 * log_g.diff(n=2, dim=0).square().mean() + fall.square().mean()


class LongSteps:
    """Whole sweeps of triangles. The cell's short rule for the loss of one step should give what a finer one does."""

    def __init__(self, cell: DynamicCell) -> None:
        points, weights = (torch.tensor(each / 2).to(cell.static.r)[:, None] for each in leggauss(FINE_POINTS))
        self.shares, self.weights = torch.cat([cell.radau_points, 0.5 + points]), weights

    def excess(self, cell: DynamicCell, rng: torch.Generator) -> Tensor:
        recall, T = _sweeps(cell, self.shares, torch.rand(5, SWEEPS, 1, 1, generator=rng).to(self.shares))
        rising, gate = cell.viscous.rising(recall)
        g = gate * cell.viscous(rising, cell.viscous.context(recall, T)).ungated
        short, fine = (g[:, :-FINE_POINTS] * cell.radau_weights).sum(1), (g[:, -FINE_POINTS:] * self.weights).sum(1)
        return (short / fine).log().square().mean()


def _smooth_cycles(rng: torch.Generator) -> Tensor:
    """(5, cycles, 1, 1): bias and amplitude as shares of the saturation, a harmonic and its strength, and f·period.

    The first are like those by which rule 1 is judged. The others are random, and their plain sines go faster.
    """
    size, speed, shape, bias = torch.rand(4, CYCLES, generator=rng)
    kind = torch.arange(CYCLES) % 4
    strength = torch.where(kind == 0, 0.0, torch.where(kind == 1, 0.2 + 0.25 * shape, 0.5 + 0.6 * shape))
    amplitude = 0.6 * 10 ** (-1.8 * torch.where(kind == 1, 0.4 * size, size))
    f = torch.where(kind == 0, 5.0, 1.1) * 10 ** -(speed**3)
    cycles = torch.stack([(0.7 - amplitude) * (1.6 * bias - 0.6).relu(), amplitude, 3.0 + 2 * (kind == 1), strength, f])
    shapes = [(centre, half, 3.0, third, 1.0) for centre, half, third in RULE_CYCLES] + [RIPPLED]
    cycles[:, :JUDGED] = torch.tensor(shapes).repeat(JUDGED // len(shapes), 1).T
    cycles[:2, :JUDGED] *= 0.45 + 0.45 * size[:JUDGED]
    return cycles[..., None, None]


class StepProbes:
    """Smooth cycles from rest, in coarse and in fine steps. Only their chords differ; a sharp g would magnify that."""

    def __init__(self, cell: DynamicCell, rng: torch.Generator) -> None:
        bias, amplitude, harmonic, strength, f = _smooth_cycles(rng).to(cell.static.r)
        phase = torch.arange(2 * COARSE * FINER + 1).to(f)[:, None] * (2 * math.pi / (COARSE * FINER))
        B = cell.B_unit * (bias + amplitude * (phase.sin() + strength * (harmonic * phase).sin()) / (1 + strength))
        both = []
        for stride in (FINER, 1):
            # The first move takes the core slowly to its bias.
            path = B[:, ::stride]
            dt = (stride * cell.period / (f * COARSE * FINER)).expand_as(path).clone()
            dt[:, 0] = 1e5 * cell.period
            instants = history(cell, path, path.diff(dim=1, prepend=0 * bias), dt, from_rest=True).instants(cell)
            both.append(instants.packed()[:, FINER // stride :: FINER // stride])
        self.instants = torch.stack(both, 2)
        self.period = B[:, FINER : FINER * (COARSE + 1) : FINER]
        self.stops = steady_stops(cell, self.period)
        self.screen(cell, rng)

    @torch.no_grad()
    def screen(self, cell: DynamicCell, rng: torch.Generator) -> None:
        """Faults are rare, so the worst instants are looked for now and then, and only those are trained on."""
        scaled_temperature = torch.rand(CYCLES, 1, 1, 1, generator=rng).to(self.period)
        T = cell.thermal.T_cold + scaled_temperature**2 * (cell.thermal.T_hot - cell.thermal.T_cold)
        T[:JUDGED] = ROOM_DEGC
        c = cell.table.at(T)
        moving = self._moving(cell, self.instants, T, c)
        H = cell.static.field(self.period[:, :, None], self.stops[:, :, None], c) + moving[:, COARSE:, 1:]
        swing = (H.amax(1) - H.amin(1))[:, 0]
        worst = (moving.diff(dim=2).abs()[..., 0, 0] / swing).flatten().topk(WORST).indices
        cycle = worst // self.instants.shape[1]
        self.worst = self.instants.flatten(0, 1)[worst], T[cycle, 0], swing[cycle, None]

    def excess(self, cell: DynamicCell, table: Tensor, rng: torch.Generator) -> Tensor:
        tried = torch.randint(WORST, (TRIED,), generator=rng).to(table.device)
        instants, T, swing = (each[tried] for each in self.worst)
        moving = self._moving(cell, instants, T, Coefficients.of(cell.table.weights(T) @ table))
        beyond = (moving.diff(dim=1).abs() / swing - TOLERANCE).relu()
        return (beyond * (beyond.detach() / (0.2 * TOLERANCE)).clamp(max=5)).mean()

    @staticmethod
    def _moving(cell: DynamicCell, packed: Tensor, T: Tensor, c: Coefficients) -> Tensor:
        instants = Instants.unpacked(packed)
        return moving_field(cell, instants, cell.viscous_field(instants.recall, T, c), c)
