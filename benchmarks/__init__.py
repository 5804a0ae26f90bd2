"""Gatescope beside what researchers would otherwise use. Run it with `python -m benchmarks`."""
