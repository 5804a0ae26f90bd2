"""Each figure is a function from tables to a matplotlib Figure."""

from gatescope.reports.figures.attention import attention_by_role
from gatescope.reports.figures.conditions import by_level
from gatescope.reports.figures.curves import figure4
from gatescope.reports.figures.diagram import figure1
from gatescope.reports.figures.dots import scores_by_seed
from gatescope.reports.figures.export import to_pdf, to_svg
from gatescope.reports.figures.gates import gates_by_seed
from gatescope.reports.figures.gating import accuracy_against_gating
from gatescope.reports.figures.jumps import jumps
from gatescope.reports.figures.patches import figure3
from gatescope.reports.figures.population import population
from gatescope.reports.figures.spread import accuracy_by_setting
from gatescope.reports.figures.story import figure2

__all__ = [
    "accuracy_against_gating",
    "accuracy_by_setting",
    "attention_by_role",
    "by_level",
    "figure1",
    "figure2",
    "figure3",
    "figure4",
    "gates_by_seed",
    "jumps",
    "population",
    "scores_by_seed",
    "to_pdf",
    "to_svg",
]
