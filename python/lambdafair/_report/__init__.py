"""The HTML report."""

from lambdafair._report.api import Report, report

__all__ = ["Report", "report"]
