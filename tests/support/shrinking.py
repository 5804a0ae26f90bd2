"""Makes the manual's studies small enough for a test."""

from gatescope.api import studies
from gatescope.studies.study_file import read_study


def shrink_studies(monkeypatch, **smaller):
    """The committed studies take up to an hour each, so they run with one seed and little data."""

    def read(path, _=None):
        few = {"seeds": 0, "epochs": 1, "training": {"sequences": 64}} | smaller
        search = {"search": {"seeds": 1, "epochs": 0}} if read_study(path).search else {}
        return read_study(path, few | search)

    monkeypatch.setattr(studies, "read_study", read)
