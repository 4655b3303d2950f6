"""The rules that make a model fit for a simulator, measured through the runtime. Needs no torch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from hystfmu.core import Core, load
from hystfmu.errors import InputError
from hystfmu.files import StrPath
from hystfmu.floats import Array
from hystfmu.modelfile import ModelFile, read_model
from hystfmu.spec import MU0
from hystfmu.trace import Trace
from hystfmu.training.data import loop_area
from hystfmu.training.loss_rules import LOSS_RULES, LossBench, loss_rules_of

Subject = TypeVar("Subject")


class CycleShape(NamedTuple):
    """`bias` and `amplitude` are shares of the drive's half range. A `third` harmonic adds minor loops."""

    bias: float
    amplitude: float
    third: float = 0.0


MAJOR, WITH_MINOR_LOOPS, BIASED = CycleShape(0.0, 0.9), CycleShape(0.0, 0.3, 1.0), CycleShape(0.4, 0.2)
SMALL, SMALL_AND_BIASED = CycleShape(0.0, 0.03), CycleShape(-0.03, 0.02, 0.8)
CYCLES = (MAJOR, WITH_MINOR_LOOPS, BIASED, SMALL, SMALL_AND_BIASED)


def waveform(shape: CycleShape, angle: Array) -> Array:
    """Between -1 and 1."""
    bias, amplitude, third = shape
    return bias + amplitude * (np.sin(angle) + third * np.sin(3 * angle)) / (1 + third)


@dataclass(frozen=True)
class RuleResult:
    number: int
    title: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"rule {self.number} ({self.title}) {'holds' if self.passed else 'FAILS'}: {self.detail}"


class StepBench:
    """A core, and waveforms that stay within its data."""

    def __init__(self, core: Core) -> None:
        self.core, self.spec = core, core.model.spec
        drive = self.spec.drive
        low, high = self.spec.ranges.get(drive.name, (-drive.nominal, drive.nominal))
        self.centre, self.half_range = (low + high) / 2, (high - low) / 2
        for port in self.spec.inputs:
            setattr(core, port.name, np.clip(port.start, *self.spec.ranges.get(port.name, port.bounds)))
        if drive.name == "H" and self.spec.monotone:
            # Data that go deep into saturation would leave every cycle there, with no minor loop to try.
            fields = np.geomspace(1e-4, 1, 100) * self.half_range
            B = core.run(self.centre + fields, self.spec.settle).B
            self.half_range = min(self.half_range, 15 * fields[np.argmax(0.5 * B[-1] <= B)])

    def cycle(self, shape: CycleShape, steps: int) -> Array:
        return self.centre + self.half_range * waveform(shape, 2 * np.pi * np.arange(1, steps + 1) / steps)

    def run(self, cycle: Array, periods: int = 1, outputs: Iterable[str] | None = None) -> Trace:
        return self.core.run(np.tile(cycle, periods), self.spec.period / len(cycle), outputs=outputs)

    def response(self, cycle: Array, periods: int = 1) -> Array:
        name = self.spec.response.name
        return self.run(cycle, periods, [name]).values[name]

    def begin(self, cycle: Array) -> None:
        """From the start, go slowly to where the cycle begins."""
        self.core.reset()
        self.core.step(cycle[-1], self.spec.settle)


def _step_independent(bench: StepBench) -> tuple[bool, str]:
    worst = 0.0
    for shape in CYCLES:
        responses = []
        for steps in (200, 3200):
            bench.begin(bench.cycle(shape, steps))
            responses.append(bench.response(bench.cycle(shape, steps), 3))
        coarse, fine = responses
        worst = max(worst, np.abs(coarse - fine[15::16]).max() / (np.ptp(fine) or 1))
    return worst <= 0.01, f"200 and 3200 steps a period differ by {worst:.2%} of the range"


def _rests(bench: StepBench) -> tuple[bool, str]:
    core, spec, cycle = bench.core, bench.spec, bench.cycle(WITH_MINOR_LOOPS, 200)
    bench.begin(cycle)
    swing = np.ptp(bench.response(cycle)) or 1
    before = core.run(cycle[:30], spec.period / 200).values[spec.response.name][-1]
    if core.step(cycle[29], 0.0) != before:
        return False, "a step of no length moves it"
    held = core.run(np.full(2000, cycle[29]), spec.period / 10).values[spec.response.name]
    if not spec.rate_dependent:
        return bool((held == before).all()), f"with the input held it moves by {np.abs(held - before).max():.2g}"
    drift = np.ptp(held[1000:]) / swing
    return drift <= 1e-3, f"after 100 periods at rest it moves by {drift:.2g} of the range in 100 more"


def _closes(bench: StepBench) -> tuple[bool, str]:
    worst = 0.0
    for shape, periods in ((WITH_MINOR_LOOPS, 500), (BIASED, 5000), (SMALL_AND_BIASED, 500)):
        bench.begin(bench.cycle(shape, 200))
        loops = bench.response(bench.cycle(shape, 200), periods).reshape(periods, 200)[100:]
        worst = max(worst, np.ptp(loops, axis=0).max() / (np.ptp(loops) or 1))
    return worst <= 1e-3, f"from period 100 to the millionth step, loops move by {worst:.2g} of their range"


def _passive(bench: StepBench) -> tuple[bool, str]:
    worst, lowest = 0.0, 0.0
    for shape in CYCLES:
        bench.begin(bench.cycle(shape, 200))
        lowest = min(lowest, bench.run(bench.cycle(shape, 200), 100).p_loss.min())
        before = bench.run(bench.cycle(shape, 10_000), 3).w_loss[-1]
        trace = bench.run(bench.cycle(shape, 10_000))
        area, floor = float(loop_area(trace.H, trace.B)), 1e-5 * np.ptp(trace.H) * np.ptp(trace.B)
        if area < -floor:
            return False, f"a closed cycle gives back {-area:.3g} J/m³"
        worst = max(worst, abs(trace.w_loss[-1] - before - area) / max(area, 100 * floor))
    if lowest < 0 and bench.spec.has_differential_form:
        return False, f"p_loss falls to {lowest:.3g} W/m³"
    return worst <= 0.01, f"the rise of w_loss is within {worst:.2%} of each loop's area"


def _saturates(bench: StepBench) -> tuple[bool, str]:
    core, spec = bench.core, bench.spec
    farthest = 1e10 if spec.drive.name == "H" else 1e4
    outward = np.geomspace(1e-4 * bench.half_range, farthest, 600)
    core.reset()
    if core.run(bench.centre + 0.01 * bench.half_range * np.ones(2), spec.settle).out_of_range.any():
        return False, "out_of_range is set in the middle of the data"
    core.reset()
    trace = core.run(np.r_[outward, outward[-2::-1], -outward, -outward[-2::-1]], spec.settle)
    slopes = np.diff(trace.B) / np.diff(trace.H) / MU0
    tips = np.array([len(outward) - 1, 3 * len(outward) - 2])
    if not trace.out_of_range[tips].all():
        return False, "out_of_range is not set far past the data"
    ends = slopes[np.r_[tips - 1, tips]]
    detail = f"the slope stays above {slopes.min():.3g}·µ0, and ends within {np.abs(ends - 1).max():.2%} of µ0"
    return slopes.min() > 0 and np.abs(ends - 1).max() <= 0.01, detail


def _causal(bench: StepBench) -> tuple[bool, str]:
    cycle, responses = bench.cycle(WITH_MINOR_LOOPS, 200), []
    for future in (cycle[120:], bench.cycle(MAJOR, 200)[120:]):
        bench.begin(cycle)
        responses.append(bench.response(np.r_[cycle[:120], future])[:120])
    same = np.array_equal(responses[0], responses[1])
    return same, f"another future {'leaves' if same else 'changes'} the past"


def _repeats(bench: StepBench) -> tuple[bool, str]:
    core, cycle = bench.core, bench.cycle(WITH_MINOR_LOOPS, 200)
    bench.begin(cycle)
    bench.response(cycle)
    saved = core.state
    for value in cycle[::20]:
        core.peek(value, bench.spec.period / 200)
    if core.state != saved:
        return False, "a trial step changes the state"
    first, end = bench.response(bench.cycle(BIASED, 200), 2), core.state
    core.state = saved
    same = np.array_equal(first, bench.response(bench.cycle(BIASED, 200), 2)) and core.state == end
    return same, f"a restored state {'replays bit for bit' if same else 'gives another result'}"


RULES: dict[int, tuple[str, Callable[[StepBench], tuple[bool, str]]]] = {
    1: ("does not depend on the step", _step_independent),
    2: ("rests", _rests),
    3: ("closes its loops", _closes),
    4: ("is passive", _passive),
    5: ("saturates", _saturates),
    6: ("is causal", _causal),
    7: ("repeats", _repeats),
}
# The rules that assume no physics.
RULES_OF_ANY_CELL = (1, 2, 6, 7)


def check_rules(model: StrPath | ModelFile, rules: Iterable[int] | None = None) -> list[RuleResult]:
    """Measure the given rules, or all that a model of this kind must keep.

    A model that is not monotone keeps 1, 2, 6 and 7. Rules 4 and 5 speak of H and B, and a period predictor has only
    rules 8 to 10.
    """
    model = read_model(model)
    spec = model.spec
    of_steps = [] if spec.is_predictor else [number for number in RULES if spec.magnetic or number not in (4, 5)]
    usual = [number for number in of_steps if spec.monotone or number in RULES_OF_ANY_CELL] + [*loss_rules_of(model)]
    chosen = usual if rules is None else list(rules)
    results = []
    if stepped := [number for number in chosen if number in of_steps]:
        results += _measured(RULES, stepped, StepBench(load(model, warn=False)))
    if periodic := [number for number in chosen if number in loss_rules_of(model)]:
        results += _measured(LOSS_RULES, periodic, LossBench(model))
    return results


def _measured(
    rules: dict[int, tuple[str, Callable[[Subject], tuple[bool, str]]]], numbers: list[int], subject: Subject
) -> list[RuleResult]:
    results = []
    for number in numbers:
        title, measure = rules[number]
        try:
            passed, detail = measure(subject)
        except InputError as error:
            passed, detail = False, str(error)
        results.append(RuleResult(number, title, bool(passed), detail))
    return results
