"""Figures and the HTML report, drawn from saved tables alone."""

from gatescope.reports.page import write_report

__all__ = ["write_report"]
