"""The light form's curve and stops, as SPICE elements. `backbone.py` gives their equations and units."""

from typing import NamedTuple

import numpy as np

from hystfmu.circuit.equations import total
from hystfmu.fmu.spice.backbone import Backbone, Stop
from hystfmu.fmu.spice.light_sheet import CLAMP_TIME, OFFSET, LightSheet
from hystfmu.fmu.spice.sheet import within
from hystfmu.fmu.symbolic.symbols import Symbol

# The stretches in a group of warped stops differ by no more than this factor.
GROUP_SPAN = 4.0
# Keeps a sign and a root away from zero, where rounding would decide them anew in each iteration.
OFF_ZERO = 1e-7


class StopSignals(NamedTuple):
    """Their field, the field that they have lost by slipping, and their dissipation."""

    field: Symbol
    slipped: Symbol
    power: Symbol


def write_curve(sheet: LightSheet, backbone: Backbone, B: Symbol) -> tuple[Symbol, Symbol]:
    """Its field, and |B| as far as the core is magnetic."""
    air = sheet.define("air", sheet.over_temperature(backbone.air))
    level = sheet.node("level", within(B, air))
    size, bends = sheet.node("size", abs(level)), []
    for knee, hinges in zip(backbone.knees[:-1].tolist(), backbone.hinges.T, strict=False):
        if hinges.any():
            past = size - knee * air
            bends.append((sheet.over_temperature(hinges) / (air * air)) * (past.ramp() * past))
    first, last = (sheet.over_temperature(backbone.slopes[:, k]) / air for k in (0, -1))
    return first * level + B.sign() * sheet.node("bend", total(bends)) + last * (B - level), size


def write_stops(sheet: LightSheet, backbone: Backbone, B: Symbol, B_start: float, memory: np.ndarray) -> StopSignals:
    """`memory` is the cell's own stops at the start."""
    # How far each kind of stop has been pulled from the start.
    pulls = {False: _write_pull(sheet, "pull", B - B_start)}
    if any(stop.warped for stop in backbone.stops):
        depth = sheet.node("depth", (abs(B) - backbone.dead_zone).ramp())
        pulls[True] = _write_pull(sheet, "warped_pull", B.sign() * (depth * depth) - backbone.warp(B_start))

    groups = _friction_groups(backbone.stops)
    stops = [stop for group in groups for stop in group]
    moves, idle, powers = list[Symbol](), list[Symbol](), list[Symbol]()
    for number, group in enumerate(groups):
        slip, positions = sheet.voltage(f"slip{number}"), []
        for stop in group:
            name, start = f"z{len(moves) + 1}", float(memory @ stop.shares)
            moves.append(sheet.voltage(name))
            positions.append(z := _write_stop(sheet, name, stop, start, pulls[stop.warped], slip))
            if stop.slack:
                idle.append(sheet.over_temperature(-stop.weights) * within(z, stop.slack))
        if group[0].warped:
            side = positions[0] / group[0].reach  # ±1 while any of them slips
            stretch, warp = _mean_stretch(group), pulls[True] + backbone.warp(B_start)
            slack = sheet.node(f"slack_warp{number}", warp - stretch * side + OFF_ZERO)
            distance = sheet.signal(f"f_distance{number}", B)
            sheet.subtract_from(distance, slack.sign() * (backbone.dead_zone + (abs(slack) + 10 * OFF_ZERO).sqrt()))
            sheet.resistor(sheet.node_name(slip), 1 / stretch)
            powers.append(slip * distance)
        else:
            sheet.resistor(sheet.node_name(slip), 1.0)
            powers.append(abs(slip))

    weights, starts = np.transpose([stop.weights for stop in stops]), [memory @ stop.shares for stop in stops]
    (field,) = sheet.weighted_sums("stops", moves, np.c_[weights, weights @ starts][:, None])
    stuck = total(
        sheet.over_temperature(weights[:, [stop.warped == warped for stop in stops]].sum(1)) * pull
        for warped, pull in pulls.items()
    )
    return StopSignals(field + total(idle), stuck - field, total(powers))


def _write_pull(sheet: LightSheet, node: str, value: Symbol) -> Symbol:
    """And a second node below it, for the stops' capacitors."""
    sheet.held_below(f"{node}_base", node, OFFSET)
    return sheet.source(node, value)


def _write_stop(sheet: LightSheet, name: str, stop: Stop, start: float, pull: Symbol, slip: Symbol) -> Symbol:
    """z. A capacitor makes its node follow `pull`, and it is drained into `slip` whenever z is past the reach.

    At an operating point a leak takes the capacitor's place, so that the stop ends where a slow move leaves it.
    The currents are scaled by its coercivity, so that those of a group add up to what it dissipates.
    """
    z, pull_node = start + sheet.voltage(name), sheet.node_name(pull)
    weights = stop.weights.clip(1e-6 * stop.weights.max())
    coercivity = sheet.define(f"Hc_{name}", sheet.over_temperature(weights * _stretch(stop)))
    sheet.capacitor(name, f"{pull_node}_base", coercivity * sheet.period, OFFSET)
    sheet.leak_at_rest(name, pull_node, 1 / coercivity)
    drain = coercivity / CLAMP_TIME * abs(z).exceeds(stop.reach)
    sheet.current(name, sheet.node_name(slip), drain * (z - stop.reach * z.sign()))
    return z


def _friction_groups(stops: tuple[Stop, ...]) -> list[list[Stop]]:
    """Those whose dissipation is worked out together: all plain ones, and warped ones of about one stretch.

    A warped stop dissipates its weight, times its slip, times the distance from B to where it would be slack. In that
    distance, a group counts as one stop of its mean stretch. Each group starts with its shortest reach.
    """
    groups = [[stop for stop in stops if not stop.warped]]
    for stop in sorted((stop for stop in stops if stop.warped), key=_stretch):
        if len(groups) == 1 or _stretch(stop) > GROUP_SPAN * _stretch(groups[-1][0]):
            groups.append([])
        groups[-1].append(stop)
    return [sorted(group, key=lambda stop: stop.reach) for group in groups if group]


def _stretch(stop: Stop) -> float:
    """How far past its slack it is while it slips."""
    return stop.reach - stop.slack


def _mean_stretch(stops: list[Stop]) -> float:
    stretches = np.array([_stretch(stop) for stop in stops])
    return float(np.average(stretches, weights=stretches * [stop.weights.sum() for stop in stops]))
