"""Senders, receivers and exact path patching. This layer knows no particular task."""

from gatescope.patching.jobs import Job, Readout, run_jobs
from gatescope.patching.paths import Path, Places

__all__ = ["Job", "Path", "Places", "Readout", "run_jobs"]
