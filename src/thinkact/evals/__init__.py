"""Running cases under several patterns, protocols and models, and replaying stored runs."""

from typing import TYPE_CHECKING

from thinkact.lazy import exporter

if TYPE_CHECKING:
    from thinkact.evals.replaying import replay

__all__ = ["replay"]

__getattr__ = exporter(__name__, replay="replaying")
