"""Each figure is a function from tables to a matplotlib Figure."""

from gatescope.reports.figures.attention import attention_by_role
from gatescope.reports.figures.curves import figure4
from gatescope.reports.figures.export import to_pdf, to_svg
from gatescope.reports.figures.gating import accuracy_against_gating
from gatescope.reports.figures.jumps import jumps
from gatescope.reports.figures.patches import figure3
from gatescope.reports.figures.spread import accuracy_by_setting

__all__ = [
    "accuracy_against_gating",
    "accuracy_by_setting",
    "attention_by_role",
    "figure3",
    "figure4",
    "jumps",
    "to_pdf",
    "to_svg",
]
