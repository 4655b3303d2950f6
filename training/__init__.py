"""Readers, families, fitting and reports. Only fitting needs torch, so each part is imported on first use."""

from typing import TYPE_CHECKING, Any

from hystfmu.lazy import lazy_attribute

if TYPE_CHECKING:
    from hystfmu.training.fitting import fit
    from hystfmu.training.readers import read
    from hystfmu.training.registry import rebuild
    from hystfmu.training.report import write_report

__all__ = ["fit", "read", "rebuild", "write_report"]

_HOMES = {"fit": "fitting", "read": "readers", "rebuild": "registry", "write_report": "report"}


def __getattr__(name: str) -> Any:
    return lazy_attribute(__name__, name, _HOMES)
