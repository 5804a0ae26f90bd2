"""Each figure is a function from tables to a matplotlib Figure."""

from gatescope.reports.figures.curves import figure4
from gatescope.reports.figures.export import to_svg
from gatescope.reports.figures.grids import population
from gatescope.reports.figures.scores import accuracy_by_setting
