"""The individual fairness audit."""

from lambdafair._evaluation.audit.api import FairnessScorer, audit
from lambdafair._evaluation.audit.result import Audit

__all__ = ["Audit", "FairnessScorer", "audit"]
