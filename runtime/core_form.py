"""What a wound core was made from, which its parameters no longer tell. Its twins and copies need that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hystfmu.circuit.fringing import ROUND_POST
from hystfmu.circuit.shapes import check_stack, find_shape
from hystfmu.circuit.wound import ROUND_LEGS, poles_values
from hystfmu.component import GAP_OPTIONS
from hystfmu.errors import InputError


@dataclass(frozen=True)
class CoreForm:
    shape: str | None = None
    stack: int = 1
    has_spacer: bool = False

    def changed(self, options: Mapping[str, Any]) -> "CoreForm":
        """The form after these options of `load`."""
        given = {name: value for name, value in options.items() if value is not None}
        form = replace(self, **{name: given[name] for name in ("shape", "stack") if name in given})
        sets_gap = given.keys() & GAP_OPTIONS and "poles" not in given
        return replace(form, has_spacer="spacer" in given) if sets_gap else form

    def twin_options(self, parameters: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """The options for a core of this form and these parameters, but for `changes`."""
        kept, new = dict(parameters), self.changed(changes)
        given = {name for name, value in changes.items() if value is not None}
        if given.intersection(GAP_OPTIONS):
            del kept["gap"]
        if "shape" in given:
            if new.has_spacer and "gap" in kept:
                kept["spacer"] = kept.pop("gap")
            kept = {name: value for name, value in kept.items() if name not in ("area", "length", "poles")}
            return kept | {"stack": new.stack} | dict(changes)
        if "stack" in given:
            check_stack(new.stack)
            kept["area"] = kept["area"] / self.stack
        if new != self and "poles" not in given:
            if np.array_equal(np.unique(np.atleast_2d(kept["poles"]), axis=0), [self._poles()]):
                kept["poles"] = new._poles()
            elif new.has_spacer != self.has_spacer:
                raise InputError("this core has poles of its own: give poles or a shape along with its new gap")
        return kept | dict(changes)

    def _poles(self) -> tuple[float, ...]:
        if self.shape is None:
            return poles_values(ROUND_LEGS if self.has_spacer else ROUND_POST)
        return poles_values(find_shape(self.shape, self.stack).poles(self.has_spacer))
