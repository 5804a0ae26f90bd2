"""Every interval and test that several analyses share. `seeds` loads SciPy, so it stands apart."""

from gatescope.statistics.bootstrap import censored_median, mean, ratio, ratios, share
from gatescope.statistics.estimates import NO_ESTIMATE, Estimate, Tables, as_table, number, point

__all__ = [
    "NO_ESTIMATE",
    "Estimate",
    "Tables",
    "as_table",
    "censored_median",
    "mean",
    "number",
    "point",
    "ratio",
    "ratios",
    "share",
]
