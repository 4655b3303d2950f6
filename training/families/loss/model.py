"""The period predictor: a three-term loss separation, corrected by one network, and by a second under bias."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hystfmu.export.cell import Predictor, Tensors
from hystfmu.spec import BIAS, FREQUENCY, TEMPERATURE, CellSpec, Port, Ranges, flux_density
from hystfmu.training.families.loss import features as columns
from hystfmu.training.families.loss.features import Features
from hystfmu.training.families.loss.network import ModulatedNetwork, affine

TRAITS, BIAS_TRAITS = 12, 6
# Hysteresis, excess and eddy-current loss: the exponent of f, and the centre and half-width of that of B.
ALPHA = (1.0, 1.5, 2.0)
BETA, BETA_SPREAD = (2.3, 2.2, 2.1), (0.8, 0.7, 0.3)
# Past the data a network's input levels off, within this share of the data's span.
MARGIN = 0.12


class Fading(NamedTuple):
    """How far past its domain the trust falls to zero. The first three and the last are logarithms.

    The way is short, since the networks soon go astray. In f and the loss it is long enough that the loss of a cycle
    still rises with the frequency where the two answers differ.
    """

    f: float = 0.7
    amplitude: float = 0.3
    loss: float = 1.0
    kelvin: float = 15.0
    edge: float = 0.2
    scaled_bias: float = 0.2
    mean_square_rate: float = 0.3


FADING = Fading()
# It stays whole over this share of that way.
GRACE = 0.1
# With a `warming`, it stays whole for this many kelvin. It then fades so slowly that the gap between the two answers
# adds little to the slope, which decides a runaway.
WARMED_TRUST, WARMED_FADING = 10.0, 50.0
# It falls as minor loops lengthen the path of B from the first of these shares to the second.
MINOR_PATH = (0.04, 0.12)


class LossModel(Predictor):
    """Several materials share the networks in training; `only` gives the model of one.

    Attributes:
        domain: the amplitudes B, and the f, T_degC, H_dc, losses and edges, for which this model answers by itself.
        temperatures: empty, or the few at which the rows were measured. The networks are asked at those alone.
        warming: a row for each of some temperatures outside the domain. It has that temperature, and then the change
            of log P from the domain's nearer end, as factors of the `warming_terms`.
        ranges: as in `CellSpec`. They take in the data behind the companion cell too.
        traits, bias_traits: a row for each material.
        H_scale: the bias in A/m that counts as 1 for each material.
        bias_reach: the largest scaled bias in each material's rows. At 0 its bias follows the shared trend alone.
        polarity: the weight of the odd part without bias. At 0, B and −B give exactly the same loss there.
        library: the traits of all materials that trained the networks, as a prior for a new one.
        centre, scale, low, high: of the inputs in the training data. The last is the scaled bias.
    """

    H_scale: Tensor
    bias_reach: Tensor
    polarity: Tensor
    library: Tensor
    centre: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor

    def __init__(
        self,
        width: int,
        bias_width: int,
        materials: int = 1,
        known: int = 0,
        ranges: Ranges | None = None,
        domain: Ranges | None = None,
        warming: Sequence[Sequence[float]] = (),
        temperatures: Sequence[float] = (),
    ) -> None:
        super().__init__()
        self.sizes = {"width": width, "bias_width": bias_width, "materials": materials, "known": known}
        self.ranges = {name: (low, high) for name, (low, high) in (ranges or {}).items()}
        self.domain = {name: (low, high) for name, (low, high) in (domain or self.ranges).items()}
        self.warming, self.temperatures, self.features = list(map(list, warming)), list(temperatures), Features()
        self.network = ModulatedNetwork(columns.INPUTS, width, TRAITS)
        self.bias_network = ModulatedNetwork(columns.TIMELESS + 1, bias_width, BIAS_TRAITS)
        self.traits = nn.Parameter(torch.randn(materials, TRAITS) * 0.25)
        self.bias_traits = nn.Parameter(torch.zeros(materials, BIAS_TRAITS))
        self.bias_trend = nn.Parameter(torch.zeros(5))
        self.level = nn.Parameter(torch.zeros(1))
        self.separation = nn.Parameter(torch.zeros(TRAITS + 1, 6))
        self.register_buffer("H_scale", torch.ones(materials))
        self.register_buffer("bias_reach", torch.zeros(materials))
        self.register_buffer("polarity", torch.ones(materials))
        self.register_buffer("library", torch.zeros(known, TRAITS))
        for name, value in (("centre", 0.0), ("scale", 1.0), ("low", 0.0), ("high", 0.0)):
            self.register_buffer(name, torch.full((columns.INPUTS + 1,), value))

    @property
    def config(self) -> dict[str, Any]:
        return self.sizes | {
            "ranges": self.ranges,
            "domain": self.domain,
            "warming": self.warming,
            "temperatures": self.temperatures,
        }

    @property
    def spec(self) -> CellSpec:
        loss = Port("p_loss_avg", "W/m3", "Mean loss density over the last period", math.exp(self.level.item()))
        f = math.sqrt(math.prod(self.domain.get("f", (1e5, 1e5))))
        frequency = replace(FREQUENCY, nominal=f, start=float(f"{f:.1g}"))
        drive, inputs = flux_density(self.domain.get("B", (0, 0.3))[1]), (frequency, TEMPERATURE, BIAS)
        return CellSpec("loss", drive, loss, inputs=inputs, ranges=self.ranges, period=1 / f, samples=columns.SAMPLES)

    def forward(self, B: Tensor, inputs: Tensors) -> Tensor:
        return self.outputs(B, inputs)["p_loss_avg"]

    def outputs(self, B: Tensor, inputs: Tensors) -> Tensors:
        T = inputs["T_degC"]
        measured_T = T.clamp(*self.domain[TEMPERATURE.name]) if self.warming else T
        # Slower than the data, a cycle loses what the slowest measured one does.
        f = inputs["f"].clamp(min=self.domain.get("f", (0.0, 0.0))[0])
        summary = self.features(B, f, measured_T, inputs["H_dc"])
        log_loss = self._between_temperatures(summary) if self.temperatures else self.log_loss(summary)
        log_loss = log_loss + (inputs["f"] / f).log().float()
        # A constant B loses exactly nothing.
        moves, trust = summary[:, columns.PEAK] > -100, self.trust(B, inputs, summary, log_loss)
        if self.warming:
            log_loss = log_loss + self._warmed(summary, T.float())
        loss = torch.where(moves, torch.exp(log_loss.double()), 0.0)
        return {"p_loss_avg": loss, "trust": torch.where(moves, trust, 1.0)}

    def warming_terms(self, summary: Tensor) -> Tensor:
        """All products of two factors, and of f and the peak also those of three and four. The form tells a sine."""
        x = self.inputs(summary, self.bias(summary))
        f, peak, rate, form = (
            x[:, each] for each in (columns.FREQUENCY, columns.PEAK, columns.MEAN_SQUARE_RATE, columns.FORM)
        )
        factors = [torch.ones_like(f), f, peak, rate, form, x[:, -1]]
        degrees = ((factors, 2), (factors[1:3], 3), (factors[1:3], 4))
        return torch.stack(
            [reduce(torch.mul, each) for some in degrees for each in combinations_with_replacement(*some)], 1
        )

    def _warmed(self, summary: Tensor, T: Tensor) -> Tensor:
        """The change of log P beyond the measured temperatures, in straight lines from one row to the next."""
        unchanged = [[edge] + [0.0] * (len(self.warming[0]) - 1) for edge in set(self.domain[TEMPERATURE.name])]
        table = summary.new_tensor(sorted(self.warming + unchanged))
        knots, factors = table[:, 0], table[:, 1:]
        passed = ((T[:, None] - knots[:-1]) * (1 / (knots[1:] - knots[:-1]))).clamp(0.0, 1.0)
        return ((factors[0] + passed @ (factors[1:] - factors[:-1])) * self.warming_terms(summary)).sum(1)

    def _between_temperatures(self, summary: Tensor) -> Tensor:
        """A straight line in log P, since nothing holds a network to the truth between so few temperatures."""
        column, known = columns.TEMPERATURE, summary.new_tensor(self.temperatures)
        T = summary[:, column, None].clamp(self.temperatures[0], self.temperatures[-1])
        colder = torch.where(known <= T, known, known[0]).amax(1, keepdim=True)
        warmer = torch.where(known >= T, known, known[-1]).amin(1, keepdim=True)
        at_colder, at_warmer = (
            self.log_loss(torch.cat([summary[:, :column], each, summary[:, column + 1 :]], 1))
            for each in (colder, warmer)
        )
        return at_colder + (at_warmer - at_colder) * ((T - colder) / (warmer - colder).clamp(min=1e-6))[:, 0]

    def trust(self, B: Tensor, inputs: Tensors, summary: Tensor, log_loss: Tensor) -> Tensor:
        """1 for a single loop inside the domain and no steeper than the data, and 0 well outside."""
        minor = ((columns.minor_path(B) - MINOR_PATH[0]) / (MINOR_PATH[1] - MINOR_PATH[0])).float()
        spans = [[math.log(x) for x in self.domain.get(name, (1e-30, 1e30))] for name in ("f", "B", "p_loss_avg")]
        trusted, (colder, hotter) = self._trusted_temperatures()
        spans += [trusted, [-1.0, self.domain.get("edge", (0, 1))[1]], [0.0, 0.0], [-1.0, 0.0]]
        low, high = summary.new_tensor(spans).unbind(1)
        high = torch.cat([high[:5], self.bias_reach[:1], self.high[columns.MEAN_SQUARE_RATE, None]])
        sizes = [inputs["f"].log().float(), (columns.swing(B) / 2).log().float(), log_loss, inputs["T_degC"].float()]
        shape = [columns.edge(B).float(), self.bias(summary).abs(), summary[:, columns.MEAN_SQUARE_RATE]]
        x = torch.stack(sizes + shape, 1)
        down, up = (summary.new_tensor(FADING._replace(kelvin=each)) for each in (colder, hotter))
        beyond = (torch.maximum((low - x) / down, (x - high) / up) - GRACE) / (1 - GRACE)
        return (1 - torch.maximum(beyond.amax(1), minor)).clamp(0.0, 1.0).double()

    def _trusted_temperatures(self) -> tuple[list[float], list[float]]:
        """The span of whole trust, and over how many kelvin that fades below it and above it."""
        cold, hot = self.domain.get(TEMPERATURE.name, (-1e30, 1e30))
        known = [cold, hot, *(row[0] for row in self.warming)]
        reaches = (cold - min(known), max(known) - hot)
        below, above = (min(reach, WARMED_TRUST) for reach in reaches)
        fadings = [min(max(reach - WARMED_TRUST, 0.0) + FADING.kelvin, WARMED_FADING) for reach in reaches]
        return [cold - below, hot + above], fadings

    def log_loss(self, summary: Tensor) -> Tensor:
        return self.without_bias(summary) + self.bias_effect(summary)

    def without_bias(self, summary: Tensor, material: Tensor | None = None) -> Tensor:
        """log P, but for the `bias_effect`."""
        return self.trend(summary, material) + self.correction(summary, material)

    def trend(self, summary: Tensor, material: Tensor | None = None) -> Tensor:
        """log Σⱼ kⱼ·⟨|dB/dt|^αⱼ⟩·peak^(βⱼ − αⱼ). It alone decides how the loss changes far from the data."""
        log_k, free = affine(_rows(self.traits, material), self.separation).chunk(2, 1)
        beta = summary.new_tensor(BETA) + summary.new_tensor(BETA_SPREAD) * torch.tanh(free)
        f, peak = (summary[:, :2] - self.centre[:2]).chunk(2, 1)
        rates = torch.cat([0 * f, summary[:, columns.RATES]], 1)
        terms = log_k + summary.new_tensor(ALPHA) * f + beta * peak + rates
        largest = terms.detach().amax(1, keepdim=True)
        return self.level + largest[:, 0] + torch.log(torch.exp(terms - largest).mean(1))

    def correction(self, summary: Tensor, material: Tensor | None = None) -> Tensor:
        even, odd = self.network(self.inputs(summary)[:, : columns.INPUTS], _rows(self.traits, material))
        # Under bias it is the sign of H_dc that tells B from −B.
        unbiased = torch.clamp(1 - 10 * self.bias(summary, material).abs(), min=0)
        return even + odd * summary[:, columns.POLARITY] * unbiased * _rows(self.polarity, material)

    def bias_effect(self, summary: Tensor, material: Tensor | None = None) -> Tensor:
        """log P(H_dc)/P(0). Reversing both B and H_dc changes nothing."""
        h = self.bias(summary, material)
        reach = _rows(self.bias_reach, material)
        known = torch.maximum(torch.minimum(h, reach), -reach)
        x = self.inputs(summary, known)
        # What all materials share: a·log(1 + (2h/c)²), where f, B and T scale a.
        a, log_c, slopes = self.bias_trend[0], self.bias_trend[1], self.bias_trend[2:]
        trend = a * torch.exp((x[:, :3] * slopes).sum(1)) * torch.log(1 + 4 * h * h * torch.exp(-2 * log_c))
        x = torch.cat([x[:, : columns.TIMELESS], x[:, -1:]], 1)
        even, odd = self.bias_network(x, _rows(self.bias_traits, material))
        return trend + (torch.sqrt(known * known + 0.0625) - 0.25) * even + known * odd * summary[:, columns.POLARITY]

    def bias(self, summary: Tensor, material: Tensor | None = None) -> Tensor:
        return torch.clamp(summary[:, columns.BIAS] / _rows(self.H_scale, material), -1e9, 1e9)

    def inputs(self, summary: Tensor, h: Tensor | None = None) -> Tensor:
        """Bounded and scaled. The last column is that of the bias `h`, and means nothing without it."""
        x = torch.cat([summary[:, : columns.INPUTS], summary[:, :1] if h is None else h.abs()[:, None]], 1)
        inside = torch.maximum(torch.minimum(x, self.high), self.low)
        margin = MARGIN * (self.high - self.low) + 1e-6
        return (inside + margin * torch.tanh((x - inside) / margin) - self.centre) / self.scale

    @torch.no_grad()
    def as_known(self, summary: Tensor) -> Tensor:
        """log P with the traits of each material in `library`: (rows, known)."""
        twin, bias = deepcopy(self), self.bias_effect(summary)
        log_loss = summary.new_empty(len(summary), len(self.library))
        for column, traits in enumerate(self.library):
            twin.traits[0] = traits
            log_loss[:, column] = twin.without_bias(summary) + bias
        return log_loss

    @torch.no_grad()
    def only(self, material: int, domain: Ranges) -> "LossModel":
        library = self.traits if len(self.traits) > 1 else self.library
        weights = self.state_dict() | {"library": library}
        for name in ("traits", "bias_traits", "H_scale", "bias_reach", "polarity"):
            weights[name] = weights[name][material : material + 1]
        model = LossModel(self.sizes["width"], self.sizes["bias_width"], known=len(library), ranges=domain)
        model.load_state_dict(weights)
        return model

    def rest_on(self, companion: CellSpec) -> None:
        """Take in the ranges of the cell that answers beyond the domain."""
        names = ("f", "B_peak", "B_dc", "B", TEMPERATURE.name)
        # Rows that give H_dc fix the B_dc that goes with it, so the reverse holds too.
        bias = max(self.domain[BIAS.name][1], companion.ranges.get(BIAS.name, (0, 0))[1])
        self.ranges = {name: companion.ranges[name] for name in names} | {BIAS.name: (0.0 - bias, bias)}

    def compact(self) -> "LossModel":
        """Round the hidden layers to 2⁻⁸. That moves the loss by 0.05%, and nearly halves the size of an FMU."""
        for network in self.modules():
            for weight in network.layers if isinstance(network, ModulatedNetwork) else ():
                weight.data = torch.round(weight.data * 256) / 256
        return self


def _rows(table: Tensor, material: Tensor | None) -> Tensor:
    return table if material is None else table.index_select(0, material)
