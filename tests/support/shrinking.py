"""Makes the manual's studies small enough for a test."""

from gatescope.api import studies
from gatescope.studies.study_file import read_study


def shrink_studies(monkeypatch, **smaller):
    """The committed studies take up to an hour each, so they run with one seed and little data."""

    def read(path, _=None):
        few = {"seeds": 0, "epochs": 1, "training": {"sequences": 64}} | smaller
        if forks := [
            each for each in read_study(path).document.get("setting", []) if "fork" in each
        ]:
            early = [each | {"fork": {"step": 0}} for each in forks]
            few |= {"epochs": 1, "setting": [{"name": forks[0]["after"]}, *early]}
        search = {"search": {"seeds": 1, "epochs": 0}} if read_study(path).search else {}
        return read_study(path, few | search)

    monkeypatch.setattr(studies, "read_study", read)
