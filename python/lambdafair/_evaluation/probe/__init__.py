"""Perturbation tests of any model."""

from lambdafair._evaluation.probe.api import probe
from lambdafair._evaluation.probe.result import Probe

__all__ = ["Probe", "probe"]
