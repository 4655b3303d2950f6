"""What a fit minimises: the misfit of loss and field, the probes and the priors."""

from collections import defaultdict
from typing import TypeVar

import torch
from torch import Tensor, nn

from hystfmu.training.classes import MNZN
from hystfmu.training.families.dynamic import points
from hystfmu.training.families.dynamic.batches import WITH_FIELD, RowBank
from hystfmu.training.families.dynamic.cell import DynamicCell
from hystfmu.training.families.dynamic.coefficients import Coefficients
from hystfmu.training.families.dynamic.evidence import Evidence
from hystfmu.training.families.dynamic.ladders import BiasedSines, ShortEdges
from hystfmu.training.families.dynamic.pasts import Pasts
from hystfmu.training.families.dynamic.permeability import PermeabilityTrend, Spectrum
from hystfmu.training.families.dynamic.priors import Priors
from hystfmu.training.families.dynamic.probes import Bends, LongSteps, StepProbes, Walks
from hystfmu.training.families.dynamic.rows import RowResponses, SampledRows, answers, energies

# Relative errors past this count linearly. Neither a peak of H nor a datasheet's major loop has outliers, and
# their worst misses matter most.
OUTLIER, PEAK_OUTLIER = 0.08, 0.25
WEIGHTS = {
    # The loss of each kind of rows.
    "field": 0.7,
    "biased": 1.2,
    "labelled bias": 0.4,
    "plain": 1.5,
    "labelled": 1.0,
    "slow": 0.12,
    "other cores": 0.4,
    "hot cores": 1.0,
    "slowing cores": 0.9,
    "borrowed": 0.008,
    # What is known of H.
    "peak": 2.5,
    "wave": 0.35,
    "sequence": 8.0,
    "curve": 0.25,
    "other curve": 0.0015,
    "permeability": 0.05,
    "permeability trend": 0.012,
    "spectrum": 0.002,
    "saturation": 0.002,
    "major loop": 0.021,
    "wide loop": 0.1,
    # The probes.
    "steps": 0.5,
    "walks": 4e-4,
    "long steps": 0.02,
    "bends": 0.04,
    "short edges": 0.02,
    # Few cells need this one, so it counts only once it has been missed.
    "dips": 0.0,
}
SEQUENCE_POINTS, CURVE_POINTS = 512, 128
# A viscous field that is even over a period gives loops of a plain shape. Unevenness up to the second figure is free.
EVENNESS, UNEVEN = 1e-4, 0.15
# The network could stand in for σ in all the data, but σ alone damps small signals. So σ is as large as the data allow.
LINEAR_PULL = 4e-5
HISTORY_PULL = 1e-3

Points = TypeVar("Points", points.StaticPoints, points.SequencePoints)


def _misfit(errors: Tensor, outlier: float = OUTLIER) -> Tensor:
    return nn.functional.huber_loss(errors, torch.zeros_like(errors), delta=outlier)


def _field_misfit(rows: SampledRows, found: RowResponses, count: int) -> Tensor:
    """Of the first rows. What was not measured counts as right."""
    H, H_peak = rows.H[:count].nan_to_num(1.0), rows.H_peak[:count].nan_to_num(0.0)
    of_peak = torch.asinh(found.H_peak[:count] / torch.where(H_peak > 0, H_peak, 1.0) - 1) * (H_peak > 0)
    of_wave = torch.asinh((found.H[:count] - H) / (H.std(1, keepdim=True) + 0.2 * H.abs())) * ~rows.H[:count].isnan()
    return WEIGHTS["peak"] * _misfit(of_peak, PEAK_OUTLIER) + WEIGHTS["wave"] * _misfit(of_wave)


class CellObjective(nn.Module):
    """One material's cell and evidence. Its parameters are the cell's and the unknown histories of the sequences.

    With `borrow`, the trends beyond the evidence are held near those that the cell has at the start.
    """

    @torch.no_grad()
    def __init__(self, cell: DynamicCell, evidence: Evidence, seed: int, borrow: bool) -> None:
        super().__init__()
        self.cell, self.rng, self.error = cell, torch.Generator().manual_seed(seed), 0.0
        self.priors, self.weights = Priors(cell, evidence), dict(WEIGHTS)
        self.bank = (
            RowBank(cell, evidence, self.priors.anchor if borrow else None, self.rng) if evidence.tables else None
        )
        self._gather_points(evidence)
        self.permeability_trend, self.spectrum = PermeabilityTrend(cell, evidence), Spectrum(cell, evidence.datasheet)
        firsts: list[float] = []
        self.sequences: points.SequencePoints | None = None
        if evidence.sequences:
            self.sequences, firsts = points.sequence_points(cell, evidence.sequences)
        self.pasts, self.probes = Pasts(cell, firsts or [0.0]), StepProbes(cell, self.rng)
        self.walks = Walks(cell, self.probes.instants[:, :, 0], self.rng)
        self.long_steps, self.bends, self.biased_sines = LongSteps(cell), Bends(cell), BiasedSines(cell)
        self.short_edges = ShortEdges(cell, self.rng)

    def _gather_points(self, evidence: Evidence) -> None:
        kinds: dict[str, list[points.StaticPoints]] = defaultdict(list)
        for kind, point in points.datasheet_points(self.cell, evidence.datasheet):
            kinds[kind].append(point)
        kinds["curve"] = [points.curve_points(self.cell, curve) for curve in evidence.slow_curves]
        kinds["other curve"] = [points.curve_points(self.cell, curve) for curve in evidence.others.curves]
        if not evidence.measures_H and evidence.kind == MNZN and points.usable_permeabilities(evidence.datasheet):
            kinds["wide loop"] = [points.wide_loop_points(self.cell, evidence.datasheet)]
        # Where the core's own H was measured, the datasheet's permeability only says how it goes on from there.
        if evidence.measures_H:
            kinds.pop("permeability", None)
        self.points = {kind: points.StaticPoints.join(parts) for kind, parts in kinds.items() if parts}

    def forward(self, step: int) -> Tensor:
        table, total = self.cell.table(), self.priors(self.cell)
        total = total + self.weights["permeability trend"] * self.permeability_trend.excess(self.cell, table)
        # The probes cost as much as the data, so each kind has its turn in every third step.
        if step % 3 == 0:
            total = total + 3 * self.weights["steps"] * self.probes.excess(self.cell, table, self.rng)
        if step % 3 == 1:
            total = total + 3 * self.weights["walks"] * self.walks.excess(self.cell, self.rng)
            total = total + 3 * self.weights["short edges"] * self.short_edges.excess(self.cell, table, self.rng)
        if step % 3 == 2:
            total = total + 3 * self.weights["long steps"] * self.long_steps.excess(self.cell, self.rng)
            total = total + 3 * self.weights["bends"] * self.bends.excess(self.cell, self.rng)
        if self.weights["dips"]:
            total = total + self.weights["dips"] * self.biased_sines.dips(self.cell, table).square().mean()
        if self.spectrum:
            total = total + self.weights["spectrum"] * _misfit(self.spectrum.errors(self.cell, table), PEAK_OUTLIER)
        if self.points:
            total = total + self._static_misfit(table)
        if self.sequences:
            total = total + self._sequence_misfit(table, self.sequences)
        if self.bank:
            total = total + self._row_misfit(table, self.bank)
        return total

    @torch.no_grad()
    def major_loop_miss(self) -> float:
        """The worst miss of H at the datasheet's remanence and coercivity, as a share of the coercivity."""
        major = self.points.get("major loop")
        return major.errors(self.cell, self.cell.table()).abs().max().item() if major else 0.0

    @torch.no_grad()
    def slow_loss_miss(self) -> float:
        """The median miss in ln P of the rows that are slower than the core's own."""
        if not (self.bank and "slow" in self.bank.pools):
            return 0.0
        rows = SampledRows(*(each[self.bank.pools["slow"].members[:, 0]] for each in self.bank.rows))
        return (torch.add(*energies(self.cell, rows)) / rows.energy[:, 0]).log().abs().median().item()

    @torch.no_grad()
    def deepest_dip(self) -> float:
        return self.biased_sines.dips(self.cell, self.cell.table()).max().item()

    def _row_misfit(self, table: Tensor, bank: RowBank) -> Tensor:
        rows, places, sizes, log_ratios = bank.draw(self.rng)
        with_field = sum(sizes.get(kind, 0) for kind in WITH_FIELD)
        found = answers(self.cell, table, rows, with_field)
        # A row that was drawn twice takes the mean of its offsets, whatever the order of the writes.
        bank.rows.centre[:, 0].scatter_reduce_(
            0, places[:with_field], found.centre.detach()[:, 0], "mean", include_self=False
        )

        log_energy = (found.static + found.viscous)[:, 0].log()
        errors = torch.where(rows.energy[:, 0] > 0, log_energy - rows.energy[:, 0].nan_to_num(1.0).log(), 0.0)
        self.error = errors[places < bank.measured].detach().abs().mean().item()
        total = EVENNESS * (found.unevenness - UNEVEN).relu().mean()
        total = total - LINEAR_PULL * Coefficients.of(self.cell.table.weights(rows.T) @ table).sigma.log().mean()
        if "field" in sizes:
            total = total + _field_misfit(rows, found, sizes["field"])
        for kind, error, own in zip(sizes, *(x.split(list(sizes.values())) for x in (errors, log_energy)), strict=True):
            total = total + self.weights[kind] * _misfit(
                own[::2] - own[1::2] - log_ratios[kind] if kind in log_ratios else error
            )
        return total

    def _static_misfit(self, table: Tensor) -> Tensor:
        drawn = {
            kind: self._some(each, CURVE_POINTS) if "curve" in kind else each for kind, each in self.points.items()
        }
        errors = points.StaticPoints.join(list(drawn.values())).errors(self.cell, table)
        total = table.new_zeros(())
        for kind, error in zip(drawn, errors.split([len(each.B) for each in drawn.values()]), strict=True):
            total = total + self.weights[kind] * _misfit(error, PEAK_OUTLIER if kind == "major loop" else OUTLIER)
        return total

    def _sequence_misfit(self, table: Tensor, sequences: points.SequencePoints) -> Tensor:
        errors = self._some(sequences, SEQUENCE_POINTS).errors(self.cell, table, self.pasts.stops(self.cell))
        self.error = errors.detach().abs().mean().item()
        return WEIGHTS["sequence"] * _misfit(errors) + HISTORY_PULL * self.pasts.change.square().mean()

    def _some(self, every: Points, most: int) -> Points:
        if len(every.H) <= most:
            return every
        which = torch.randint(len(every.H), (most,), generator=self.rng).to(every.H.device)
        return type(every)(*(each.index_select(0, which) for each in every))
