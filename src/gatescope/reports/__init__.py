"""Figures and the HTML report, drawn from saved tables and models alone."""

from pathlib import Path

from gatescope.studies.results import Results


def write_report(results: Results, folder: Path) -> Path:
    return folder / "report.html"
