"""The argument `plot`, which names a file for a figure."""

from collections.abc import Callable
from pathlib import Path

from gatescope.files import Location


def plotter(plot: Location | None) -> Callable[..., None]:
    """Check the name before the work. Afterwards, call the result to save `draw(*tables)` there."""
    if plot is None:
        return lambda draw, *tables: None
    from gatescope.reports.figures.export import check_picture, save_picture  # loads matplotlib

    check_picture(Path(plot))
    return lambda draw, *tables: save_picture(draw(*tables), Path(plot))
