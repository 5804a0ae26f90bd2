"""Every interval and test that several analyses share. `seeds` loads SciPy, so it stands apart."""

from gatescope.statistics.bootstrap import mean, ratio, ratios, share
from gatescope.statistics.estimates import NO_ESTIMATE, Estimate, Tables, as_table, number, point
