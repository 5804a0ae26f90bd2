"""The check of any subject."""

from gatescope.models import checker
from gatescope.store.opening import Model, load


def check_subject(subject: Model) -> None:
    """Raise an error that names the first mistake found in a subject, if there is one."""
    checker.check_subject(load(subject))
